// Set, Queue, List, MultiMap and ReplicatedMap. This client has no MultiMap listeners, and no TTL in a ReplicatedMap.

package main

import (
	"context"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/hzerrors"
	"github.com/hazelcast/hazelcast-go-client/types"
)

func collections(g *group) {
	for _, structure := range []string{"Set", "Queue", "List"} {
		itemListeners(g, structure)
	}
	sets(g)
	queues(g)
	lists(g)
	multiMaps(g)
	replicatedMaps(g)
}

// A collection is what a set, a queue and a list have in common.
type collection interface {
	Add(context.Context, any) (bool, error)
	Remove(context.Context, any) (bool, error)
	RemoveListener(context.Context, types.UUID) error
}

func listenToItems(client *hz.Client, structure, name string, hear func(hz.ItemEventType, any)) (collection, types.UUID) {
	switch structure {
	case "Set":
		set := must(client.GetSet(ctx, name))
		return set, must(set.AddItemListener(ctx, true, func(e *hz.SetItemNotified) { hear(e.EventType, e.Value) }))
	case "Queue":
		queue := must(client.GetQueue(ctx, name))
		return queue, must(queue.AddItemListener(ctx, true, func(e *hz.QueueItemNotified) { hear(e.EventType, e.Value) }))
	case "List":
		list := must(client.GetList(ctx, name))
		return list, must(list.AddListener(ctx, true, func(e *hz.ListItemNotified) { hear(e.EventType, e.Value) }))
	}
	panic("not a collection: " + structure)
}

func itemListeners(g *group, structure string) {
	g.scenario(structure, "listeners", func(name string) {
		var in inbox
		hear := func(kind hz.ItemEventType, item any) { in.put([]any{kind, item}) }
		items, registration := listenToItems(g.client, structure, name, hear)
		expect(items.Add(ctx, "a")).is(true)
		expect(items.Remove(ctx, "a")).is(true)
		in.take(2).lists([]any{hz.ItemAdded, "a"}, []any{hz.ItemRemoved, "a"})
		check(items.RemoveListener(ctx, registration))
	})
}

func sets(g *group) {
	g.scenario("Set", "items", func(name string) {
		seen, items := must(g.client.GetSet(ctx, name)), numbers(300)
		expect(seen.AddAll(ctx, items...)).is(true)
		expect(seen.Add(ctx, items[0])).is(false)
		expect(seen.Size(ctx)).is(len(items))
		expect(seen.ContainsAll(ctx, items[:10]...)).is(true)
		expect(seen.RemoveAll(ctx, items[:10]...)).is(true)
		expect(seen.Contains(ctx, items[0])).is(false)
		expect(seen.RetainAll(ctx, items[:20]...)).is(true)
		expect(seen.GetAll(ctx)).holds(items[10:20]...)
		check(seen.Clear(ctx))
		expect(seen.IsEmpty(ctx)).is(true)
	})
}

func queues(g *group) {
	g.scenario("Queue", "items", func(name string) {
		jobs := must(g.client.GetQueue(ctx, name))
		expect(jobs.Add(ctx, "a")).is(true)
		expect(jobs.AddAll(ctx, "b", "c", "d", "e", "f", "g")).is(true)
		expect(jobs.Peek(ctx)).is("a")
		expect(jobs.Poll(ctx)).is("a")
		expect(jobs.Remove(ctx, "c")).is(true)
		expect(jobs.Contains(ctx, "c")).is(false)
		expect(jobs.DrainWithMaxSize(ctx, 2)).lists("b", "d")
		expect(jobs.RetainAll(ctx, "g", "e")).is(true)
		expect(jobs.GetAll(ctx)).lists("e", "g")
		expect(jobs.Drain(ctx)).lists("e", "g")
		expect(jobs.Size(ctx)).is(0)
	})

	g.scenario("Queue", "take blocks until an offer", func(name string) {
		jobs := must(g.client.GetQueue(ctx, name))
		taking := begin(func() (any, error) { return jobs.Take(ctx) })
		expect(jobs.PollWithTimeout(ctx, briefly)).is(nil)
		taking.isBlocked()
		check(must(g.other.GetQueue(ctx, name)).Put(ctx, "job"))
		expect(taking.wait()).is("job")
	})

	g.scenario("Queue", "put blocks while it is full", func(string) {
		ask("bound bounded 2")
		jobs := must(g.client.GetQueue(ctx, "bounded"))
		expect(jobs.RemainingCapacity(ctx)).is(2)
		expect(jobs.AddAll(ctx, "a", "b")).is(true)
		putting := begin(func() (any, error) { return nil, jobs.Put(ctx, "c") })
		expect(jobs.AddWithTimeout(ctx, "d", briefly)).is(false)
		putting.isBlocked()
		expect(jobs.Take(ctx)).is("a")
		must(putting.wait())
		expect(jobs.GetAll(ctx)).lists("b", "c")
	})

	g.scenario("Queue", "a name with a partition key", func(string) {
		jobs := must(g.client.GetQueue(ctx, "jobs@europe"))
		check(jobs.Put(ctx, "job"))
		expect(jobs.Take(ctx)).is("job")
	})
}

func lists(g *group) {
	g.scenario("List", "items", func(name string) {
		steps := must(g.client.GetList(ctx, name))
		expect(steps.AddAll(ctx, "a", "d", "a")).is(true)
		check(steps.AddAt(ctx, 1, "b"))
		expect(steps.AddAllAt(ctx, 2, "c", "x")).is(true)
		expect(steps.Set(ctx, 3, "y")).is("x")
		expect(steps.GetAll(ctx)).lists("a", "b", "c", "y", "d", "a")
		expect(steps.IndexOf(ctx, "a")).is(0)
		expect(steps.LastIndexOf(ctx, "a")).is(5)
		expect(steps.RemoveAt(ctx, 3)).is("y")
		expect(steps.Remove(ctx, "a")).is(true)
		expect(steps.SubList(ctx, 1, 3)).lists("c", "d")
		expect(steps.Get(ctx, 3)).is("a")
		fails(errorOf(steps.Get(ctx, 4)), hzerrors.ErrIndexOutOfBounds)
		check(steps.Clear(ctx))
		expect(steps.IsEmpty(ctx)).is(true)
	})
}

func multiMaps(g *group) {
	g.scenario("MultiMap", "entries", func(name string) {
		tags := must(g.client.GetMultiMap(ctx, name))
		expect(tags.Put(ctx, "a", 1)).is(true)
		expect(tags.Put(ctx, "a", 1)).is(false)
		check(tags.PutAll(ctx, "a", 2, 3))
		check(tags.PutAll(ctx, "b", 1))
		expect(tags.Get(ctx, "a")).holds(1, 2, 3)
		expect(tags.Size(ctx)).is(4)
		expect(tags.ValueCount(ctx, "a")).is(3)
		expect(tags.RemoveEntry(ctx, "a", 2)).is(true)
		expect(tags.ContainsEntry(ctx, "a", 2)).is(false)
		expect(tags.ContainsValue(ctx, 3)).is(true)
		expect(tags.GetKeySet(ctx)).holds("a", "b")
		expect(tags.GetValues(ctx)).holds(1, 1, 3)
		expect(tags.Remove(ctx, "a")).holds(1, 3)
		expect(tags.GetEntrySet(ctx)).lists(entry("b", 1))
		check(tags.Delete(ctx, "b"))
		expect(tags.ContainsKey(ctx, "b")).is(false)
	})

	g.scenario("MultiMap", "key locks", func(name string) {
		tags, rival := must(g.client.GetMultiMap(ctx, name)), must(g.other.GetMultiMap(ctx, name))
		check(tags.Lock(ctx, "a"))
		expect(rival.IsLocked(ctx, "a")).is(true)
		expect(rival.TryLockWithTimeout(ctx, "a", briefly)).is(false)
		check(tags.Unlock(ctx, "a"))
		expect(rival.TryLock(ctx, "a")).is(true)
	})
}

func replicatedMaps(g *group) {
	g.scenario("ReplicatedMap", "entries", func(name string) {
		rates := must(g.client.GetReplicatedMap(ctx, name))
		expect(rates.Put(ctx, "a", 1)).is(nil)
		expect(rates.Put(ctx, "a", 2)).is(1)
		check(rates.PutAll(ctx, entry("b", 3), entry("c", 4)))
		expect(rates.Get(ctx, "a")).is(2)
		expect(rates.Remove(ctx, "c")).is(4)
		expect(rates.ContainsKey(ctx, "c")).is(false)
		expect(rates.ContainsValue(ctx, 3)).is(true)
		expect(rates.GetEntrySet(ctx)).holds(entry("a", 2), entry("b", 3))
		check(rates.Clear(ctx))
		expect(rates.Size(ctx)).is(0)
	})

	g.scenario("ReplicatedMap", "listeners", func(name string) {
		var in inbox
		rates := must(g.client.GetReplicatedMap(ctx, name))
		registration := must(rates.AddEntryListener(ctx, in.onEntry))
		must(rates.Put(ctx, "a", 1))
		must(rates.Put(ctx, "a", 2))
		must(rates.Remove(ctx, "a"))
		in.take(3).lists(
			change(hz.EntryAdded, "a", nil, 1),
			change(hz.EntryUpdated, "a", 1, 2),
			change(hz.EntryRemoved, "a", 2, nil),
		)
		check(rates.RemoveEntryListener(ctx, registration))
	})
}
