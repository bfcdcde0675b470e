// Topic and Ringbuffer. This client has no reliable topic.

package main

import (
	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/hzerrors"
)

const overwrite = hz.OverflowPolicyOverwrite

func messaging(g *group) {
	g.scenario("Topic", "messages come in order", func(name string) {
		var in inbox
		heard, news := must(g.client.GetTopic(ctx, name)), must(g.other.GetTopic(ctx, name))
		registration := must(heard.AddMessageListener(ctx, func(event *hz.MessagePublished) { in.put(event.Value) }))
		messages := numbers(100)
		for _, message := range messages[:50] {
			check(news.Publish(ctx, message))
		}
		check(news.PublishAll(ctx, messages[50:]...))
		in.take(len(messages)).lists(messages...)
		check(heard.RemoveListener(ctx, registration))
	})

	g.scenario("Ringbuffer", "sequences", func(name string) {
		ring := must(g.client.GetRingbuffer(ctx, name))
		expect(ring.TailSequence(ctx)).is(-1)
		expect(ring.Add(ctx, "a", overwrite)).is(0)
		expect(ring.AddAll(ctx, overwrite, "b", "c", "d")).is(3)
		expect(ring.Size(ctx)).is(4)
		expect(ring.ReadOne(ctx, 1)).is("b")
		batch := must(ring.ReadMany(ctx, 1, 1, 2, nil))
		itemsOf(batch).lists("b", "c")
		expect(batch.GetSequence(1)).is(2)
		result{batch.GetNextSequenceToReadFrom()}.is(3)
	})

	g.scenario("Ringbuffer", "a read waits for its items", func(name string) {
		ring := must(g.client.GetRingbuffer(ctx, name))
		reading := begin(func() (hz.ReadResultSet, error) { return ring.ReadMany(ctx, 0, 2, 10, nil) })
		must(ring.Add(ctx, "a", overwrite))
		expect(ring.Size(ctx)).is(1)
		reading.isBlocked()
		must(ring.Add(ctx, "b", overwrite))
		itemsOf(must(reading.wait()).(hz.ReadResultSet)).lists("a", "b")
	})

	g.scenario("Ringbuffer", "the oldest items are overwritten", func(name string) {
		ring := must(g.client.GetRingbuffer(ctx, name))
		expect(ring.Capacity(ctx)).is(10_000)
		for items := numbers(11_000); len(items) > 0; items = items[1000:] {
			must(ring.AddAll(ctx, overwrite, items[:1000]...))
		}
		expect(ring.HeadSequence(ctx)).is(1000)
		expect(ring.ReadOne(ctx, 1000)).is(1000)
		fails(errorOf(ring.ReadOne(ctx, 999)), hzerrors.ErrStaleSequence)
	})
}

func itemsOf(batch hz.ReadResultSet) result {
	return result{series(batch.Size(), func(index int) any { return must(batch.Get(index)) })}
}
