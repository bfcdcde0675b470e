// The same people as JSON, Compact and Portable values.

const { HazelcastJsonValue } = require('hazelcast-client');

class Person {
  constructor(name, age, city, height) {
    Object.assign(this, { name, age, city, height });
  }
}

const PEOPLE = [
  new Person('ada', 36, 'London', 1.5),
  new Person('alan', 41, 'London', 1.75),
  new Person('edsger', 72, 'Nuenen', 2),
  new Person('grace', 85, 'Arlington', 1.25),
  new Person('tony', 26, 'Oxford', 1.5),
];

const personSerializer = {
  getClass: () => Person,
  getTypeName: () => 'Person',
  read: (reader) =>
    new Person(
      reader.readString('name'),
      reader.readInt32('age'),
      reader.readString('city'),
      reader.readFloat64('height'),
    ),
  write(writer, person) {
    writer.writeString('name', person.name);
    writer.writeInt32('age', person.age);
    writer.writeString('city', person.city);
    writer.writeFloat64('height', person.height);
  },
};

class PortablePerson {
  factoryId = 1;
  classId = 1;

  readPortable(reader) {
    this.name = reader.readString('name');
    this.age = reader.readInt('age');
    this.city = reader.readString('city');
    this.height = reader.readDouble('height');
  }

  writePortable(writer) {
    writer.writeString('name', this.name);
    writer.writeInt('age', this.age);
    writer.writeString('city', this.city);
    writer.writeDouble('height', this.height);
  }
}

const json = (value) => new HazelcastJsonValue(JSON.stringify(value));

const FORMATS = {
  JSON: json,
  Compact: (person) => Object.assign(new Person(), person),
  Portable: (person) => Object.assign(new PortablePerson(), person),
};

const SERIALIZATION = {
  compact: { serializers: [personSerializer] },
  portableFactories: { 1: () => new PortablePerson() },
  jsonStringDeserializationPolicy: 'NO_DESERIALIZATION',
};

module.exports = { FORMATS, PEOPLE, SERIALIZATION, json };
