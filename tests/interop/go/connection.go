// Routing, the list of objects, and calls that block.

package main

import (
	"context"
	"time"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/types"
)

func connection(g *group) {
	hearsEachEventOnce(g, "routing")
	hearsEachEventOnce(g, "single", singleConnection)

	g.scenario("Connection", "objects are listed announced and destroyed", func(name string) {
		var in inbox
		watcher := g.connect()
		isListed := func() bool {
			for _, found := range must(watcher.GetDistributedObjectsInfo(ctx)) {
				if found == (types.DistributedObjectInfo{Name: name, ServiceName: hz.ServiceNameQueue}) {
					return true
				}
			}
			return false
		}
		must(watcher.AddDistributedObjectListener(ctx, func(event hz.DistributedObjectNotified) {
			if event.ObjectName == name {
				in.put([]any{event.EventType, event.ServiceName})
			}
		}))
		jobs := must(g.other.GetQueue(ctx, name))
		check(jobs.Put(ctx, "job"))
		in.take(1).lists([]any{hz.DistributedObjectCreated, hz.ServiceNameQueue})
		eventually(isListed, true)
		check(jobs.Destroy(ctx))
		in.take(1).lists([]any{hz.DistributedObjectDestroyed, hz.ServiceNameQueue})
		eventually(isListed, false)
		expect(must(g.other.GetQueue(ctx, name)).IsEmpty(ctx)).is(true)
	})

	g.scenario("Connection", "blocked calls hold up no other", func(name string) {
		client := g.connect(singleConnection)
		jobs, stock := must(client.GetQueue(ctx, name)), must(client.GetMap(ctx, name))
		takers := beginMany(50, func() (any, error) { return jobs.Take(ctx) })
		expect(jobs.PollWithTimeout(ctx, briefly)).is(nil)
		check(stock.PutAll(ctx, squares...))
		expect(stock.Size(ctx)).is(len(squares))
		for _, taker := range takers {
			taker.isBlocked()
		}
		expect(jobs.AddAll(ctx, numbers(50)...)).is(true)
		waitForAll(takers).holds(numbers(50)...)
	})

	g.scenario("Connection", "a take whose client has gone takes nothing", func(name string) {
		leaver := g.connect()
		jobs, abandoned := must(g.client.GetQueue(ctx, name)), must(leaver.GetQueue(ctx, name))
		patience, giveUp := context.WithTimeout(ctx, briefly)
		defer giveUp()
		// The end of a context sends nothing, so the member keeps this take until the client goes.
		fails(errorOf(abandoned.Take(patience)), context.DeadlineExceeded)
		check(leaver.Shutdown(ctx))
		// Nothing tells a client that a member has seen another go, so this allows it a second.
		expect(jobs.PollWithTimeout(ctx, time.Second)).is(nil)
		check(jobs.Put(ctx, "job"))
		expect(jobs.Poll(ctx)).is("job")
	})
}

func hearsEachEventOnce(g *group, mode string, options ...option) {
	g.scenario("Connection", "it sees every member and hears each event once ("+mode+")", func(name string) {
		var in inbox
		var view roster
		stock := must(g.connect(append(options, view.watch)...).GetMap(ctx, name))
		view.becomes(members)
		must(stock.AddListener(ctx, in.onWrites(), false))
		for _, kind := range []hz.EntryEventType{hz.EntryAdded, hz.EntryUpdated} {
			check(stock.PutAll(ctx, squares...))
			in.take(len(squares)).holds(series(len(squares), func(key int) any { return change(kind, key, nil, nil) })...)
		}
	})
}
