"""The header of a PLY file: its encoding, and the properties of each element."""

from dataclasses import dataclass, field

from hpcsuite.workloads.scattering.mesh.faults import MeshFault, check_size
from hpcsuite.workloads.scattering.mesh.formats.lines import LineReader, quoted

BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPE_NAMES = {
    "i1": ("char", "int8"),
    "u1": ("uchar", "uint8"),
    "i2": ("short", "int16"),
    "u2": ("ushort", "uint16"),
    "i4": ("int", "int32"),
    "u4": ("uint", "uint32"),
    "i8": ("int64",),
    "u8": ("uint64",),
    "f2": ("float16",),
    "f4": ("float", "float32"),
    "f8": ("double", "float64"),
}
TYPES = {name: code for code, names in TYPE_NAMES.items() for name in names}
AXES = ("x", "y", "z")
CORNERS = "vertex_indices"


@dataclass(frozen=True)
class Property:
    name: str
    value_type: str  # a NumPy type code, without the byte order
    count_type: str = ""  # only a list has one


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    line: int
    properties: list[Property] = field(default_factory=list)


def read_header(reader: LineReader) -> tuple[str, list[Element]]:
    """The byte order, empty for text, and the elements in file order."""
    if (line := " ".join(reader.next_words("the PLY header"))).lower() != "ply":
        raise MeshFault(f"expected the keyword ply, got {quoted(line)}", reader.last_line)
    byte_order = None
    elements: list[Element] = []
    while (words := [word.lower() for word in reader.next_words("end_header")]) != ["end_header"]:
        match words:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", encoding, *_] if encoding in BYTE_ORDERS:
                byte_order = BYTE_ORDERS[encoding]
            case ["element", name, count] if count.isdecimal() and len(count) <= 30:
                elements.append(Element(name, int(count), reader.last_line))
            case ["property", kind, name] if elements and kind in TYPES:
                elements[-1].properties.append(Property(name, TYPES[kind]))
            case ["property", "list", count, kind, name] if elements and count in TYPES and kind in TYPES:
                name = CORNERS if name == "vertex_index" else name
                elements[-1].properties.append(Property(name, TYPES[kind], TYPES[count]))
            case _:
                raise MeshFault(f"{quoted(' '.join(words))} is not a PLY header line", reader.last_line)
    if byte_order is None:
        raise MeshFault("the header has no format line", reader.last_line)
    vertex = _require(elements, "vertex", AXES, reader.last_line)
    face = _require(elements, "face", (CORNERS,), reader.last_line)
    check_size(vertices=vertex.count, place=vertex.line)
    check_size(triangles=face.count, place=face.line)
    return byte_order, [element for element in elements if element.properties]


def _require(elements: list[Element], name: str, properties: tuple[str, ...], line: int) -> Element:
    found = [element for element in elements if element.name == name]
    if len(found) != 1:
        raise MeshFault(f"a surface mesh needs one `element {name}`, and the header has {len(found)}", line)
    for wanted in properties:
        is_list = wanted == CORNERS
        if [bool(held.count_type) for held in found[0].properties if held.name == wanted] != [is_list]:
            raise MeshFault(f"`element {name}` needs one {'list' if is_list else 'property'} {wanted}", found[0].line)
    return found[0]
