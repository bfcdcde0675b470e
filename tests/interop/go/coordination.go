// Counters, references, CP maps and ids. This client has no fenced lock, semaphore or latch.

package main

import hz "github.com/hazelcast/hazelcast-go-client"

func coordination(g *group) {
	g.scenario("AtomicLong", "arithmetic", func(name string) {
		count := must(g.client.CPSubsystem().GetAtomicLong(ctx, name))
		expect(count.IncrementAndGet(ctx)).is(1)
		expect(count.GetAndAdd(ctx, 1<<40)).is(1)
		expect(count.GetAndSet(ctx, 5)).is(int64(1<<40 + 1))
		expect(count.CompareAndSet(ctx, 4, 6)).is(false)
		expect(count.CompareAndSet(ctx, 5, 0)).is(true)
		increments := beginMany(200, func() (int64, error) { return count.GetAndIncrement(ctx) })
		waitForAll(increments).holds(numbers(200)...)
	})

	g.scenario("AtomicLong", "each group has its own names", func(string) {
		named := func(name string) *hz.AtomicLong { return must(g.client.CPSubsystem().GetAtomicLong(ctx, name)) }
		check(named("visits@europe").Set(ctx, 1))
		check(named("visits").Set(ctx, 2))
		expect(named("visits@europe").Get(ctx)).is(1)
		expect(named("visits@default").Get(ctx)).is(2)
	})

	g.scenario("AtomicReference", "values", func(name string) {
		leader := must(g.client.CPSubsystem().GetAtomicRef(ctx, name))
		expect(leader.CompareAndSet(ctx, nil, "ada")).is(true)
		expect(leader.CompareAndSet(ctx, "alan", "grace")).is(false)
		expect(leader.GetAndSet(ctx, "tony")).is("ada")
		expect(leader.Contains(ctx, "tony")).is(true)
		check(leader.Clear(ctx))
		expect(leader.IsNil(ctx)).is(true)
	})

	g.scenario("CPMap", "entries", func(name string) {
		leaders := must(g.client.CPSubsystem().GetMap(ctx, name))
		expect(leaders.Put(ctx, "europe", "ada")).is(nil)
		expect(leaders.Put(ctx, "europe", "alan")).is("ada")
		expect(leaders.CompareAndSet(ctx, "europe", "ada", "grace")).is(false)
		expect(leaders.CompareAndSet(ctx, "europe", "alan", "grace")).is(true)
		check(leaders.Set(ctx, "asia", "tony"))
		expect(must(g.other.CPSubsystem().GetMap(ctx, name)).Get(ctx, "europe")).is("grace")
		expect(must(g.other.CPSubsystem().GetMap(ctx, name+"@other")).Get(ctx, "europe")).is(nil)
		expect(must(g.other.GetMap(ctx, name)).Get(ctx, "europe")).is(nil)
		expect(leaders.Remove(ctx, "europe")).is("grace")
		check(leaders.Delete(ctx, "asia"))
		expect(leaders.Get(ctx, "europe")).is(nil)
		expect(leaders.Get(ctx, "asia")).is(nil)
	})

	g.scenario("FlakeIdGenerator", "ids are unique", func(name string) {
		one, another := must(g.client.GetFlakeIDGenerator(ctx, name)), must(g.other.GetFlakeIDGenerator(ctx, name))
		issued := ids{}
		for turn := 0; turn < 10; turn++ {
			issued.draw(one, 50)
			issued.draw(another, 50)
		}
	})

	g.scenario("PNCounter", "arithmetic", func(name string) {
		likes := must(g.client.GetPNCounter(ctx, name))
		expect(likes.AddAndGet(ctx, 5)).is(5)
		expect(likes.GetAndSubtract(ctx, 7)).is(5)
		expect(likes.IncrementAndGet(ctx)).is(-1)
		expect(must(g.other.GetPNCounter(ctx, name)).Get(ctx)).is(-1)
	})
}

type ids map[int64]bool

// draw adds some ids, each of which must be new.
func (issued ids) draw(generator *hz.FlakeIDGenerator, count int) {
	for ; count > 0; count-- {
		id := must(generator.NewID(ctx))
		require(!issued[id], "%d was issued twice", id)
		issued[id] = true
	}
}
