from lowhawk.cli import main

main()
