// State to leave in each structure before a fault.

package main

import (
	"github.com/hazelcast/hazelcast-go-client/predicate"
	"github.com/hazelcast/hazelcast-go-client/types"
)

// Each fills the structure of a name, and returns a check that may be run again and again.
var survivors = []struct {
	structure string
	fill      func(g *group, name string) func()
}{
	{"Map", func(g *group, name string) func() {
		stock, rival := must(g.client.GetMap(ctx, name)), must(g.other.GetMap(ctx, name))
		check(stock.Set(ctx, name, 1))
		check(stock.Lock(ctx, name))
		return func() {
			expect(stock.Get(ctx, name)).is(1)
			expect(rival.TryLock(ctx, name)).is(false)
			expect(stock.TryLock(ctx, name)).is(true)
		}
	}},
	{"Index", func(g *group, name string) func() {
		people := must(g.client.GetMap(ctx, name))
		check(people.AddIndex(ctx, types.IndexConfig{Type: types.IndexTypeSorted, Attributes: []string{"age"}}))
		for _, p := range []person{ada, edsger, grace} {
			check(people.Set(ctx, name+p.Name, p))
		}
		return func() { expect(people.GetValuesWithPredicate(ctx, predicate.Greater("age", 70))).holds(edsger, grace) }
	}},
	{"Set", func(g *group, name string) func() {
		seen := must(g.client.GetSet(ctx, name))
		must(seen.AddAll(ctx, "a", name))
		return func() { expect(seen.GetAll(ctx)).holds("a", name) }
	}},
	{"Queue", func(g *group, name string) func() {
		jobs := must(g.client.GetQueue(ctx, name))
		must(jobs.AddAll(ctx, 1, 2, 3))
		must(jobs.Take(ctx))
		return func() { expect(jobs.GetAll(ctx)).lists(2, 3) }
	}},
	{"List", func(g *group, name string) func() {
		steps := must(g.client.GetList(ctx, name))
		must(steps.AddAll(ctx, 1, 3))
		check(steps.AddAt(ctx, 1, 2))
		return func() { expect(steps.GetAll(ctx)).lists(1, 2, 3) }
	}},
	{"MultiMap", func(g *group, name string) func() {
		tags := must(g.client.GetMultiMap(ctx, name))
		check(tags.PutAll(ctx, name, 1, 2))
		return func() { expect(tags.Get(ctx, name)).holds(1, 2) }
	}},
	{"ReplicatedMap", func(g *group, name string) func() {
		rates := must(g.client.GetReplicatedMap(ctx, name))
		must(rates.Put(ctx, name, 1))
		return func() { expect(rates.Get(ctx, name)).is(1) }
	}},
	{"Ringbuffer", func(g *group, name string) func() {
		ring := must(g.client.GetRingbuffer(ctx, name))
		must(ring.AddAll(ctx, overwrite, 1, 2))
		return func() { expect(ring.ReadOne(ctx, 1)).is(2) }
	}},
	{"AtomicLong", func(g *group, name string) func() {
		count := must(g.client.CPSubsystem().GetAtomicLong(ctx, name))
		check(count.Set(ctx, 7))
		return func() { expect(count.Get(ctx)).is(7) }
	}},
	{"AtomicReference", func(g *group, name string) func() {
		leader := must(g.client.CPSubsystem().GetAtomicRef(ctx, name))
		check(leader.Set(ctx, "ada"))
		return func() { expect(leader.Get(ctx)).is("ada") }
	}},
	{"FlakeIdGenerator", func(g *group, name string) func() {
		generator, issued := must(g.client.GetFlakeIDGenerator(ctx, name)), ids{}
		issued.draw(generator, 1)
		// More than the client fetches at a time.
		return func() { issued.draw(generator, 150) }
	}},
	{"PNCounter", func(g *group, name string) func() {
		likes := must(g.client.GetPNCounter(ctx, name))
		must(likes.AddAndGet(ctx, 7))
		return func() { expect(likes.Get(ctx)).is(7) }
	}},
	{"Catalog", func(g *group, name string) func() {
		datasets := must(g.client.GetMap(ctx, "catalog:survivors"))
		must(datasets.Put(ctx, name, "soil"))
		return func() { expect(datasets.Get(ctx, name)).is("soil") }
	}},
}
