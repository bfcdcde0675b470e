"""The same people as JSON, Compact and Portable values."""

from dataclasses import asdict, dataclass

from hazelcast.core import HazelcastJsonValue
from hazelcast.serialization.api import (
    CompactReader,
    CompactSerializer,
    CompactWriter,
    Portable,
    PortableReader,
    PortableWriter,
)

FACTORY_ID = CLASS_ID = 1


@dataclass
class Person:
    name: str = ""
    age: int = 0
    city: str = ""
    height: float = 0.0


PEOPLE = [
    Person("ada", 36, "London", 1.5),
    Person("alan", 41, "London", 1.75),
    Person("edsger", 72, "Nuenen", 2.0),
    Person("grace", 85, "Arlington", 1.25),
    Person("tony", 26, "Oxford", 1.5),
]


class PersonSerializer(CompactSerializer[Person]):
    def read(self, reader: CompactReader) -> Person:
        return Person(
            reader.read_string("name"),
            reader.read_int32("age"),
            reader.read_string("city"),
            reader.read_float64("height"),
        )

    def write(self, writer: CompactWriter, person: Person) -> None:
        writer.write_string("name", person.name)
        writer.write_int32("age", person.age)
        writer.write_string("city", person.city)
        writer.write_float64("height", person.height)

    def get_class(self) -> type[Person]:
        return Person

    def get_type_name(self) -> str:
        return "Person"


class PortablePerson(Person, Portable):
    def read_portable(self, reader: PortableReader) -> None:
        self.name = reader.read_string("name")
        self.age = reader.read_int("age")
        self.city = reader.read_string("city")
        self.height = reader.read_double("height")

    def write_portable(self, writer: PortableWriter) -> None:
        writer.write_string("name", self.name)
        writer.write_int("age", self.age)
        writer.write_string("city", self.city)
        writer.write_double("height", self.height)

    def get_factory_id(self) -> int:
        return FACTORY_ID

    def get_class_id(self) -> int:
        return CLASS_ID


FORMATS = {
    "JSON": lambda person: HazelcastJsonValue(asdict(person)),
    "Compact": lambda person: person,
    "Portable": lambda person: PortablePerson(**asdict(person)),
}
# Options for a client that knows these types.
SERIALIZATION = {
    "compact_serializers": [PersonSerializer()],
    "portable_factories": {FACTORY_ID: {CLASS_ID: PortablePerson}},
}
