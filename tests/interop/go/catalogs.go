// The map named `catalog:NAME`, which is a view of the answering member's copy of a catalog.

package main

import (
	"encoding/json"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/serialization"
)

func catalogs(g *group) {
	soil, ice := serialization.JSON(`{"title":"Arctic soil"}`), serialization.JSON(`{"title":"Sea ice"}`)

	g.scenario("Catalog", "records", func(string) {
		datasets := must(g.client.GetMap(ctx, "catalog:datasets"))
		size := func() int { return must(datasets.Size(ctx)) }
		expect(datasets.Put(ctx, "doi:1", ice)).is(nil)
		expect(datasets.Put(ctx, "doi:1", soil)).is(ice)
		expect(datasets.Put(ctx, "doi:2", ice)).is(nil)
		expect(datasets.Get(ctx, "doi:1")).is(soil)
		expect(datasets.ContainsKey(ctx, "doi:2")).is(true)
		eventually(size, 2)
		expect(datasets.Remove(ctx, "doi:2")).is(ice)
		expect(datasets.ContainsKey(ctx, "doi:2")).is(false)
		eventually(size, 1)
		var record map[string]string
		check(json.Unmarshal([]byte(ask("record datasets doi:1")), &record))
		result{record}.is(map[string]string{"title": "Arctic soil"})
	})

	g.scenario("Catalog", "listeners", func(string) {
		var in inbox
		datasets := must(g.client.GetMap(ctx, "catalog:heard"))
		must(datasets.AddListener(ctx, in.onWrites(), true))
		must(datasets.Put(ctx, "doi:1", soil))
		in.take(1).lists(change(hz.EntryAdded, "doi:1", nil, soil))
		must(datasets.Put(ctx, "doi:1", ice))
		in.take(1).lists(change(hz.EntryUpdated, "doi:1", nil, ice))
		must(datasets.Remove(ctx, "doi:1"))
		in.take(1).lists(change(hz.EntryRemoved, "doi:1", nil, nil))
	})
}
