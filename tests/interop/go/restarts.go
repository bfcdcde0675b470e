// All three members are killed and started again, under clients that keep running.

package main

import hz "github.com/hazelcast/hazelcast-go-client"

func restarts(g *group) {
	carryOn(g, "same", "restart", "soil")
	carryOn(g, "new", "replace", nil)
}

func carryOn(g *group, directories, fault string, record any) {
	g.scenario("Restart", "data is gone and clients carry on ("+directories+" directories)", func(name string) {
		var connections inbox
		watched := func(config *hz.Config) {
			config.AddLifecycleListener(func(event hz.LifecycleStateChanged) {
				if event.State == hz.LifecycleStateConnected {
					connections.put(event.State)
				}
			})
		}
		// With more addresses it would move to a member that is about to be killed, and report that as a connection.
		oneAddress := func(config *hz.Config) { config.Cluster.Network.SetAddresses(members[0]) }
		client, single := g.connect(watched), g.connect(watched, singleConnection, oneAddress)
		connections.take(2)
		people, datasets := must(client.GetMap(ctx, name)), must(client.GetMap(ctx, "catalog:"+fault))
		check(people.Set(ctx, "ada", ada))
		check(people.Lock(ctx, "ada"))
		must(datasets.Put(ctx, "doi:1", "soil"))
		listeners := newEcho(client, "Map", fault)

		ask(fault)
		connections.take(2)

		expect(people.IsEmpty(ctx)).is(true)
		expect(datasets.Get(ctx, "doi:1")).is(record)
		listeners.hearsAgain()
		newEcho(single, "Set", fault).hearsEachWrite()
		// The query needs the schema, which only the old clients can have sent.
		check(people.Set(ctx, "alan", alan))
		finds(people, inLondon, "alan")
		anew := must(g.connect().GetMap(ctx, name))
		expect(anew.Get(ctx, "alan")).is(alan)
		expect(anew.TryLock(ctx, "ada")).is(true)
	})
}
