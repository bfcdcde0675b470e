// The same people as JSON, Compact and Portable values.

package main

import (
	"encoding/json"
	"reflect"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/serialization"
)

type person struct {
	Name   string  `json:"name"`
	Age    int32   `json:"age"`
	City   string  `json:"city"`
	Height float64 `json:"height"`
}

var (
	ada    = person{"ada", 36, "London", 1.5}
	alan   = person{"alan", 41, "London", 1.75}
	edsger = person{"edsger", 72, "Nuenen", 2}
	grace  = person{"grace", 85, "Arlington", 1.25}
	tony   = person{"tony", 26, "Oxford", 1.5}
)

type format struct {
	name   string
	encode func(person) any
}

var (
	asJSON     = format{"JSON", func(p person) any { return serialization.JSON(must(json.Marshal(p))) }}
	asCompact  = format{"Compact", func(p person) any { return p }}
	asPortable = format{"Portable", func(p person) any { return (*portablePerson)(&p) }}
)

func (f format) fill(people *hz.Map) {
	for _, p := range []person{ada, alan, edsger, grace, tony} {
		check(people.Set(ctx, p.Name, f.encode(p)))
	}
}

type personSerializer struct{}

func (personSerializer) Type() reflect.Type { return reflect.TypeOf(person{}) }
func (personSerializer) TypeName() string   { return "Person" }

func (personSerializer) Read(reader serialization.CompactReader) any {
	return person{
		Name:   *reader.ReadString("name"),
		Age:    reader.ReadInt32("age"),
		City:   *reader.ReadString("city"),
		Height: reader.ReadFloat64("height"),
	}
}

func (personSerializer) Write(writer serialization.CompactWriter, value any) {
	p := value.(person)
	writer.WriteString("name", &p.Name)
	writer.WriteInt32("age", p.Age)
	writer.WriteString("city", &p.City)
	writer.WriteFloat64("height", p.Height)
}

// nameOnlySerializer has the same type name, and another schema.
type nameOnlySerializer struct{ personSerializer }

func (nameOnlySerializer) Read(reader serialization.CompactReader) any {
	return person{Name: *reader.ReadString("name")}
}

func (nameOnlySerializer) Write(writer serialization.CompactWriter, value any) {
	name := value.(person).Name
	writer.WriteString("name", &name)
}

type portablePerson person

func (*portablePerson) FactoryID() int32 { return 1 }
func (*portablePerson) ClassID() int32   { return 1 }

func (p *portablePerson) ReadPortable(reader serialization.PortableReader) {
	p.Name = reader.ReadString("name")
	p.Age = reader.ReadInt32("age")
	p.City = reader.ReadString("city")
	p.Height = reader.ReadFloat64("height")
}

func (p *portablePerson) WritePortable(writer serialization.PortableWriter) {
	writer.WriteString("name", p.Name)
	writer.WriteInt32("age", p.Age)
	writer.WriteString("city", p.City)
	writer.WriteFloat64("height", p.Height)
}

type portableFactory struct{}

func (portableFactory) FactoryID() int32                    { return 1 }
func (portableFactory) Create(int32) serialization.Portable { return &portablePerson{} }
