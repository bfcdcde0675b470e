// Predicates, aggregators and indexes, over each format of value. This client has no pages or projections.

package main

import (
	"fmt"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/aggregate"
	p "github.com/hazelcast/hazelcast-go-client/predicate"
	"github.com/hazelcast/hazelcast-go-client/serialization"
	"github.com/hazelcast/hazelcast-go-client/types"
)

var inLondon = p.Equal("city", "London")

func queries(g *group) {
	predicates(g)
	aggregations(g)
	indexes(g)
}

// peopleScenario is a scenario for each format.
func (g *group) peopleScenario(structure, title string, body func(people *hz.Map, f format)) {
	for _, f := range []format{asJSON, asCompact, asPortable} {
		f := f
		g.scenario(structure, fmt.Sprintf("%s (%s)", title, f.name), func(name string) {
			people := must(g.client.GetMap(ctx, name))
			f.fill(people)
			body(people, f)
		})
	}
}

func (g *group) numbersScenario(structure, title string, body func(counts *hz.Map)) {
	g.scenario(structure, title, func(name string) {
		counts := must(g.client.GetMap(ctx, name))
		check(counts.PutAll(ctx, series(50, func(n int) types.Entry { return entry(fmt.Sprint("n", n), n) })...))
		body(counts)
	})
}

// finds checks whose keys a predicate selects.
func finds(entries *hz.Map, predicate p.Predicate, keys ...any) {
	expect(entries.GetKeySetWithPredicate(ctx, predicate)).holds(keys...)
}

func predicates(g *group) {
	g.numbersScenario("Query", "plain values", func(counts *hz.Map) {
		expect(counts.GetValuesWithPredicate(ctx, p.Between("this", 3, 5))).holds(3, 4, 5)
		expect(counts.GetEntrySetWithPredicate(ctx, p.Equal("__key", "n7"))).lists(entry("n7", 7))
		finds(counts, p.SQL("this > 47 OR __key = 'n0'"), "n0", "n48", "n49")
		check(counts.RemoveAll(ctx, p.GreaterOrEqual("this", 2)))
		finds(counts, p.True(), "n0", "n1")
		finds(counts, p.InstanceOf("java.lang.Long"), "n0", "n1")
	})

	g.peopleScenario("Query", "predicates", func(people *hz.Map, f format) {
		finds(people, inLondon, "ada", "alan")
		finds(people, p.NotEqual("city", "London"), "edsger", "grace", "tony")
		finds(people, p.Greater("age", 72), "grace")
		finds(people, p.LessOrEqual("height", 1.5), "ada", "grace", "tony")
		finds(people, p.Between("age", 36, 72), "ada", "alan", "edsger")
		finds(people, p.In("age", 26, 85, 99), "grace", "tony")
		finds(people, p.Like("name", "a_a%"), "ada", "alan")
		finds(people, p.ILike("city", "%FORD"), "tony")
		finds(people, p.Regex("name", ".*g.*e.*"), "edsger", "grace")
		finds(people, p.And(inLondon, p.Less("age", 40)), "ada")
		finds(people, p.Or(p.Not(inLondon), p.False()), "edsger", "grace", "tony")
		expect(people.GetValuesWithPredicate(ctx, p.Equal("age", 36))).lists(f.encode(ada))
	})

	g.peopleScenario("Query", "text predicates", func(people *hz.Map, _ format) {
		finds(people, p.SQL("city = 'London' AND age >= 40"), "alan")
		finds(people, p.SQL("age BETWEEN 20 AND 36 OR name LIKE 'g%'"), "ada", "grace", "tony")
	})

	g.scenario("Query", "a client with another version of a type fetches the Compact schema", func(name string) {
		check(must(g.client.GetMap(ctx, name)).Set(ctx, "ada", ada))
		older := g.connect(func(config *hz.Config) {
			config.Serialization.Compact = serialization.CompactConfig{}
			config.Serialization.Compact.SetSerializers(nameOnlySerializer{})
		})
		expect(must(older.GetMap(ctx, name)).Get(ctx, "ada")).is(person{Name: "ada"})
	})
}

func aggregations(g *group) {
	g.numbersScenario("Aggregation", "plain values", func(counts *hz.Map) {
		expect(counts.Aggregate(ctx, aggregate.CountAll())).is(50)
		expect(counts.Aggregate(ctx, aggregate.LongSumAll())).is(1225)
		expect(counts.Aggregate(ctx, aggregate.LongAverageAll())).is(24.5)
		expect(counts.AggregateWithPredicate(ctx, aggregate.MaxAll(), p.Less("this", 10))).is(9)
	})

	g.peopleScenario("Aggregation", "attributes", func(people *hz.Map, f format) {
		sum, average := aggregate.Aggregator(aggregate.IntSum("age")), aggregate.Aggregator(aggregate.IntAverage("age"))
		if f.name == asJSON.name {
			// JSON's integers are longs.
			sum, average = aggregate.LongSum("age"), aggregate.LongAverage("age")
		}
		expect(people.Aggregate(ctx, sum)).is(260)
		expect(people.Aggregate(ctx, average)).is(52.0)
		expect(people.AggregateWithPredicate(ctx, aggregate.Count("name"), inLondon)).is(2)
		expect(people.AggregateWithPredicate(ctx, aggregate.DoubleSum("height"), inLondon)).is(3.25)
		expect(people.AggregateWithPredicate(ctx, aggregate.DoubleAverage("height"), inLondon)).is(1.625)
		expect(people.Aggregate(ctx, aggregate.Min("name"))).is("ada")
	})

	g.peopleScenario("Aggregation", "distinct values", func(people *hz.Map, _ format) {
		expect(people.Aggregate(ctx, aggregate.DistinctValues("city"))).holds("Arlington", "London", "Nuenen", "Oxford")
	})
}

func indexes(g *group) {
	names := []string{types.IndexTypeSorted: "SORTED", types.IndexTypeHash: "HASH", types.IndexTypeBitmap: "BITMAP"}
	for number, name := range names {
		kind := types.IndexType(number)
		g.peopleScenario("Index", "answers of a "+name+" index follow writes", func(people *hz.Map, f format) {
			for _, attribute := range []string{"city", "age"} {
				check(people.AddIndex(ctx, types.IndexConfig{Type: kind, Attributes: []string{attribute}}))
			}
			finds(people, inLondon, "ada", "alan")
			check(people.Set(ctx, "tony", f.encode(person{"tony", 50, "London", 1.5})))
			check(people.Delete(ctx, "ada"))
			finds(people, inLondon, "alan", "tony")
			finds(people, p.Equal("age", 50), "tony")
			finds(people, p.Between("age", 20, 50), "alan", "tony")
		})
	}
}
