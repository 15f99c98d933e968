from __future__ import annotations

from click import argument, command

import lowhawk
from lowhawk.cli import options
from lowhawk.cli.output import print_json, print_tables
from lowhawk.pages.table import Table, amount


@command(help="List the designs that `train --recipe` takes.\n\nGive a NAME or a TOML file to see one in full.")
@argument("which", metavar="[NAME]...", nargs=-1)
@options.as_json
def recipes(which: tuple[str, ...], as_json: bool) -> None:
    import tomlkit

    listed = lowhawk.recipes(*which)
    if as_json:
        return print_json(listed)
    rows = [
        [own.name, "{}x{}".format(*own.input_size), own.precision]
        + [amount(value) for value in (own.macs / 1e6, own.parameters / 1e3, own.weight_bytes / 1e3)]
        for own in listed.recipes
    ]
    width, remarks = max(len(own.name) for own in listed.recipes), list[str]()
    for own in listed.recipes:
        if which:
            remarks += [*tomlkit.dumps(own.keys).splitlines(), f"# Layers: {', '.join(own.layers)}", ""]
        else:
            remarks.append(f"{own.name:{width}}  {own.about}")
    headings = "", "Input", "Numbers", "M MACs", "k parameters", "Weights, kB"
    return print_tables("", [Table("Recipes", headings, rows)], *remarks)
