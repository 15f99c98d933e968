"""The circuits, in Amaranth. Every value on a stream is unsigned: its distance from its lowest."""
