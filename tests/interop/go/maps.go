// Map: entries, expiry, key locks, listeners and the near cache.

package main

import (
	"time"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/hzerrors"
	"github.com/hazelcast/hazelcast-go-client/nearcache"
	"github.com/hazelcast/hazelcast-go-client/predicate"
	"github.com/hazelcast/hazelcast-go-client/types"
)

const briefly = 200 * time.Millisecond

var squares = series(300, func(number int) types.Entry { return entry(number, number*number) })

func maps(g *group) {
	mapEntries(g)
	mapExpiry(g)
	mapLocks(g)
	mapListeners(g)
	nearCache(g)
}

// mapScenario gives its body a map, and the same map through another client.
func (g *group) mapScenario(title string, body func(stock, rival *hz.Map, in *inbox)) {
	g.scenario("Map", title, func(name string) {
		body(must(g.client.GetMap(ctx, name)), must(g.other.GetMap(ctx, name)), &inbox{})
	})
}

func mapEntries(g *group) {
	g.mapScenario("single entries", func(stock, _ *hz.Map, _ *inbox) {
		expect(stock.Put(ctx, "nuts", 1)).is(nil)
		expect(stock.Put(ctx, "nuts", 2)).is(1)
		expect(stock.PutIfAbsent(ctx, "nuts", 3)).is(2)
		expect(stock.Replace(ctx, "nuts", 3)).is(2)
		expect(stock.ReplaceIfSame(ctx, "nuts", 1, 4)).is(false)
		expect(stock.ReplaceIfSame(ctx, "nuts", 3, 5)).is(true)
		expect(stock.ContainsKey(ctx, "nuts")).is(true)
		expect(stock.ContainsValue(ctx, 5)).is(true)
		expect(stock.RemoveIfSame(ctx, "nuts", 4)).is(false)
		expect(stock.Remove(ctx, "nuts")).is(5)
		check(stock.PutTransient(ctx, "nuts", 6))
		expect(stock.Get(ctx, "nuts")).is(6)
		check(stock.Delete(ctx, "nuts"))
		expect(stock.IsEmpty(ctx)).is(true)
	})

	g.mapScenario("bulk calls", func(stock, _ *hz.Map, _ *inbox) {
		check(stock.PutAll(ctx, squares...))
		expect(stock.Size(ctx)).is(len(squares))
		expect(stock.GetAll(ctx, 2, 3, -1)).holds(entry(2, 4), entry(3, 9))
		expect(stock.GetEntrySet(ctx)).holds(series(len(squares), func(n int) any { return squares[n] })...)
		expect(stock.GetKeySet(ctx)).holds(numbers(len(squares))...)
		expect(stock.GetValues(ctx)).holds(series(len(squares), func(n int) any { return n * n })...)
		check(stock.Clear(ctx))
		expect(stock.IsEmpty(ctx)).is(true)
	})

	g.mapScenario("a value that is larger than the client's buffers", func(stock, rival *hz.Map, _ *inbox) {
		large := string(series(4<<20, func(n int) byte { return 'a' + byte(n%23) }))
		check(stock.Set(ctx, "large", large))
		require(must(rival.Get(ctx, "large")) == large, "the value has changed")
	})

	g.mapScenario("entry views", func(stock, _ *hz.Map, _ *inbox) {
		require(must(stock.GetEntryView(ctx, "nuts")) == nil, "a missing entry has a view")
		check(stock.Set(ctx, "nuts", 1))
		first := must(stock.GetEntryView(ctx, "nuts"))
		check(stock.SetWithTTLAndMaxIdle(ctx, "nuts", 2, 10*time.Minute, 15*time.Minute))
		view := must(stock.GetEntryView(ctx, "nuts"))
		result{[]any{view.Key, view.Value, view.TTL, view.MaxIdle}}.lists("nuts", 2, 600_000, 900_000)
		require(view.Version > first.Version, "the version is still %d", view.Version)
		left := time.Until(time.UnixMilli(view.ExpirationTime))
		require((left-10*time.Minute).Abs() < deadline, "it expires in %v", left)
	})
}

func mapExpiry(g *group) {
	g.mapScenario("time to live", func(stock, _ *hz.Map, in *inbox) {
		must(stock.AddListener(ctx, hz.MapListener{EntryExpired: in.onEntry}, true))
		check(stock.SetWithTTL(ctx, "reprieved", 1, 2*time.Second))
		expect(stock.SetTTLAffected(ctx, "reprieved", 10*time.Minute)).is(true)
		expect(stock.PutWithTTL(ctx, "brief", 2, 2*time.Second)).is(nil)
		expect(stock.Get(ctx, "brief")).is(2)
		in.take(1).lists(change(hz.EntryExpired, "brief", 2, nil))
		expect(stock.GetAll(ctx, "reprieved", "brief")).lists(entry("reprieved", 1))
	})

	g.mapScenario("reads keep an idle entry alive", func(stock, _ *hz.Map, in *inbox) {
		must(stock.AddListener(ctx, hz.MapListener{EntryExpired: in.onEntry}, true))
		must(stock.PutWithMaxIdle(ctx, "read", 1, 2*time.Second))
		must(stock.PutWithMaxIdle(ctx, "idle", 2, 3*time.Second))
		eventually(func() bool {
			expect(stock.Get(ctx, "read")).is(1)
			return len(in.heard()) > 0
		}, true)
		in.take(2).lists(change(hz.EntryExpired, "idle", 2, nil), change(hz.EntryExpired, "read", 1, nil))
	})

	g.mapScenario("evict", func(stock, _ *hz.Map, in *inbox) {
		must(stock.AddListener(ctx, hz.MapListener{EntryEvicted: in.onEntry, MapEvicted: in.onEntry}, true))
		check(stock.PutAll(ctx, entry("nuts", 1), entry("bolts", 2), entry("locked", 3)))
		expect(stock.Evict(ctx, "nuts")).is(true)
		expect(stock.Evict(ctx, "nuts")).is(false)
		in.take(1).lists(change(hz.EntryEvicted, "nuts", 1, nil))
		check(stock.Lock(ctx, "locked"))
		check(stock.EvictAll(ctx))
		in.take(1).lists(change(hz.EntryAllEvicted, nil, nil, nil))
		expect(stock.GetKeySet(ctx)).lists("locked")
	})
}

func mapLocks(g *group) {
	g.mapScenario("key locks", func(stock, rival *hz.Map, _ *inbox) {
		check(stock.Lock(ctx, "nuts"))
		expect(stock.TryLock(ctx, "nuts")).is(true)
		expect(rival.TryLockWithTimeout(ctx, "nuts", briefly)).is(false)
		fails(rival.Unlock(ctx, "nuts"), hzerrors.ErrIllegalMonitorState)
		check(stock.Unlock(ctx, "nuts"))
		expect(rival.IsLocked(ctx, "nuts")).is(true)
		check(stock.Unlock(ctx, "nuts"))
		expect(rival.TryLock(ctx, "nuts")).is(true)
		check(stock.ForceUnlock(ctx, "nuts"))
		expect(stock.IsLocked(ctx, "nuts")).is(false)
	})

	g.mapScenario("lock contexts of one client exclude each other", func(stock, _ *hz.Map, _ *inbox) {
		check(stock.Set(ctx, "nuts", 0))
		increments := beginMany(20, func() (int64, error) {
			owner := hz.NewLockContext(ctx)
			check(stock.Lock(owner, "nuts"))
			count := must(stock.Get(owner, "nuts")).(int64)
			check(stock.Set(owner, "nuts", count+1))
			return count, stock.Unlock(owner, "nuts")
		})
		waitForAll(increments).holds(numbers(20)...)
	})

	g.mapScenario("a lease ends and a waiter gets the lock", func(stock, rival *hz.Map, _ *inbox) {
		began := time.Now()
		check(stock.LockWithLease(ctx, "nuts", time.Second))
		check(rival.Lock(ctx, "nuts"))
		require(time.Since(began) > 900*time.Millisecond, "the lease lasted %v", time.Since(began))
		fails(stock.Unlock(ctx, "nuts"), hzerrors.ErrIllegalMonitorState)
	})

	g.mapScenario("a write waits for the lock", func(stock, rival *hz.Map, _ *inbox) {
		check(stock.Lock(ctx, "nuts"))
		waiting := begin(func() (any, error) { return rival.Put(ctx, "nuts", "later") })
		expect(rival.TryLockWithTimeout(ctx, "nuts", briefly)).is(false)
		waiting.isBlocked()
		check(stock.Set(ctx, "nuts", "sooner"))
		check(stock.Unlock(ctx, "nuts"))
		expect(waiting.wait()).is("sooner")
	})

	g.mapScenario("try put and try remove", func(stock, rival *hz.Map, _ *inbox) {
		check(stock.Lock(ctx, "nuts"))
		expect(stock.TryPut(ctx, "nuts", 1)).is(true)
		expect(rival.TryPutWithTimeout(ctx, "nuts", 2, briefly)).is(false)
		expect(rival.TryRemoveWithTimeout(ctx, "nuts", briefly)).is(false)
		expect(rival.Get(ctx, "nuts")).is(1)
		check(stock.Unlock(ctx, "nuts"))
		expect(rival.TryRemove(ctx, "nuts")).is(true)
		expect(stock.IsEmpty(ctx)).is(true)
	})
}

func mapListeners(g *group) {
	g.mapScenario("listeners", func(stock, _ *hz.Map, in *inbox) {
		listener := in.onWrites()
		listener.MapCleared = in.onEntry
		registration := must(stock.AddListener(ctx, listener, true))
		check(stock.Set(ctx, "nuts", 1))
		check(stock.Set(ctx, "nuts", 2))
		must(stock.Remove(ctx, "nuts"))
		check(stock.Set(ctx, "nuts", 3))
		in.take(4).lists(
			change(hz.EntryAdded, "nuts", nil, 1),
			change(hz.EntryUpdated, "nuts", 1, 2),
			change(hz.EntryRemoved, "nuts", 2, nil),
			change(hz.EntryAdded, "nuts", nil, 3),
		)
		check(stock.Clear(ctx))
		in.take(1).lists(change(hz.EntryAllCleared, nil, nil, nil))
		check(stock.RemoveListener(ctx, registration))
	})

	g.mapScenario("listeners by key without values", func(stock, _ *hz.Map, in *inbox) {
		must(stock.AddListenerWithKey(ctx, in.onWrites(), 7, false))
		check(stock.PutAll(ctx, squares...))
		must(stock.Remove(ctx, 7))
		in.take(2).lists(change(hz.EntryAdded, 7, nil, nil), change(hz.EntryRemoved, 7, nil, nil))
	})

	g.mapScenario("listeners by predicate", func(stock, _ *hz.Map, in *inbox) {
		must(stock.AddListenerWithPredicate(ctx, in.onWrites(), predicate.Greater("this", 10), true))
		for _, count := range []int{1, 20, 2, 30} {
			check(stock.Set(ctx, "nuts", count))
		}
		in.take(2).lists(change(hz.EntryUpdated, "nuts", 1, 20), change(hz.EntryUpdated, "nuts", 2, 30))
	})
}

func withNearCache(name string) option {
	return func(config *hz.Config) { config.AddNearCache(nearcache.Config{Name: name}) }
}

// awaitCached waits until a value comes from the near cache.
func awaitCached(near *hz.Map, key, value any) {
	hits := func() int64 { return near.LocalMapStats().NearCacheStats.Hits }
	eventually(func() []any {
		before := hits()
		found := must(near.Get(ctx, key))
		return []any{found, hits() - before}
	}, []any{value, 1})
}

func nearCache(g *group) {
	g.scenario("NearCache", "writes of another client invalidate", func(name string) {
		stock, near := must(g.client.GetMap(ctx, name)), must(g.connect(withNearCache(name)).GetMap(ctx, name))
		after := func(write func() error, expected any) {
			check(stock.Set(ctx, "nuts", 1))
			awaitCached(near, "nuts", 1)
			check(write())
			eventually(func() any { return must(near.Get(ctx, "nuts")) }, expected)
		}
		after(func() error { return stock.Set(ctx, "nuts", 2) }, 2)
		after(func() error { return stock.Delete(ctx, "nuts") }, nil)
		after(func() error { return stock.Clear(ctx) }, nil)
	})
}
