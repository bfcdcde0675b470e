// One story: the first member is killed under load, and later returns. The scenarios run in order.

package main

import (
	"context"
	"errors"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/hzerrors"
)

func failover(g *group) {
	var (
		view   roster
		checks = map[string][]func(){}
		echoes = map[string]*echo{}
		near   *hz.Map
		single *hz.Client
	)
	prepare := func() {
		g.client = g.connect(view.watch, withNearCache("near"))
		view.becomes(members)
		for _, survivor := range survivors {
			for _, name := range spread("kept-" + survivor.structure) {
				checks[survivor.structure] = append(checks[survivor.structure], survivor.fill(g, name))
			}
		}
		for _, structure := range audible {
			echoes[structure] = newEcho(g.client, structure, "heard")
		}
		near = must(g.client.GetMap(ctx, "near"))
		followsWrites(g, near, "before")
		single = g.connect(singleConnection)
		newEcho(single, "Map", "heard-by-one").hearsEachWrite()
	}
	isIntact := func(structure string) {
		require(len(checks[structure]) > 0, "nothing was put there")
		for _, verify := range checks[structure] {
			verify()
		}
	}
	whileOneIsDown := func(structure, title string, body func()) {
		g.scenario(structure, title, func(string) {
			view.becomes(members[1:])
			body()
		})
	}

	g.scenario("Failover", "no acknowledged write is lost or repeated", func(string) {
		prepare()
		writeThroughKill(must(g.client.GetMap(ctx, "ledger")))
	})
	g.scenario("Failover", "a membership listener hears the loss", func(string) { view.becomes(members[1:]) })

	for _, survivor := range survivors {
		structure := survivor.structure
		whileOneIsDown(structure, "state survives a failover", func() { isIntact(structure) })
	}
	for _, structure := range audible {
		whileOneIsDown(structure, "listeners survive a failover", echoes[structure].hearsEachWrite)
	}
	whileOneIsDown("NearCache", "invalidation survives a failover", func() { followsWrites(g, near, "after") })

	// With one connection, this client registers its old listeners again only by chance, so these are new ones.
	whileOneIsDown("Failover", "a single connection moves and can listen anew", func() {
		newEcho(single, "Map", "heard-after-moving").hearsEachWrite()
	})

	g.scenario("Failover", "a membership listener hears the return", func(string) {
		ask("revive")
		view.becomes(members)
	})

	g.scenario("Failover", "state and listeners survive the moves back", func(string) {
		for _, survivor := range survivors {
			isIntact(survivor.structure)
		}
		for _, structure := range audible {
			echoes[structure].hearsAgain()
		}
	})

	// This client does not resend a listener's registration, even after a retryable error.
	g.scenario("Failover", "a single connection adds a listener while a member is being replaced", func(name string) {
		toSurvivor := func(config *hz.Config) { config.Cluster.Network.SetAddresses(members[1]) }
		stock := must(g.connect(singleConnection, toSurvivor).GetMap(ctx, name))
		var in inbox
		ask("kill")
		defer ask("revive")
		must(stock.AddListener(ctx, in.onWrites(), false))
		check(stock.PutAll(ctx, squares...))
		in.take(len(squares)).holds(series(len(squares), func(key int) any { return change(hz.EntryAdded, key, nil, nil) })...)
	})
}

// followsWrites checks that a near cache comes to hold what another client writes, whichever member has the key.
func followsWrites(g *group, near *hz.Map, value string) {
	far := must(g.other.GetMap(ctx, "near"))
	for _, key := range spread("key") {
		check(far.Set(ctx, key, value))
		awaitCached(near, key, value)
	}
}

func writeThroughKill(ledger *hz.Map) {
	var acknowledged []any
	unknown := map[any]bool{}
	hasDropped := false
	write := func() {
		key := int64(len(acknowledged) + len(unknown))
		// This client may queue a request on a connection that it has already given up, and then waits for ever.
		// So one write may go unanswered for longer than any member takes, if it never arrived.
		patient, cancel := context.WithTimeout(ctx, deadline/2)
		defer cancel()
		old, err := ledger.Put(patient, key, key)
		if err != nil && patient.Err() != nil && !hasDropped {
			require(must(ledger.Get(ctx, key)) == nil, "%d was applied, and never answered", key)
			unknown[key], hasDropped = true, true
			return
		}
		if errors.Is(err, hzerrors.ErrTargetDisconnected) || errors.Is(err, hzerrors.ErrIndeterminateOperationState) {
			unknown[key] = true
			return
		}
		check(err)
		require(old == nil, "%d was written twice", key)
		acknowledged = append(acknowledged, key)
	}
	writeMore := func(count int) {
		for goal := len(acknowledged) + count; len(acknowledged) < goal; {
			write()
		}
	}

	writeMore(100)
	killing := begin(func() (string, error) { return ask("kill"), nil })
	for !killing.hasEnded() {
		write()
	}
	expect(killing.wait()).is("done")
	writeMore(100)

	var certain []any
	for _, key := range must(ledger.GetKeySet(ctx)) {
		if !unknown[key] {
			certain = append(certain, key)
		}
	}
	result{certain}.holds(acknowledged...)
}
