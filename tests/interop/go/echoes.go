// Listeners to leave on each structure before a fault.

package main

import (
	"fmt"

	hz "github.com/hazelcast/hazelcast-go-client"
)

var audible = []string{"Map", "Set", "Queue", "List", "ReplicatedMap", "Topic"}

// listen returns a way to have a word heard.
func listen(client *hz.Client, structure, name string, hear func(word any)) func(word string) error {
	onKey := func(event *hz.EntryNotified) { hear(event.Key) }
	switch structure {
	case "Map":
		stock := must(client.GetMap(ctx, name))
		must(stock.AddListener(ctx, hz.MapListener{EntryAdded: onKey}, false))
		return func(word string) error { return stock.Set(ctx, word, 1) }
	case "ReplicatedMap":
		rates := must(client.GetReplicatedMap(ctx, name))
		must(rates.AddEntryListener(ctx, onKey))
		return func(word string) error { return errorOf(rates.Put(ctx, word, 1)) }
	case "Topic":
		news := must(client.GetTopic(ctx, name))
		must(news.AddMessageListener(ctx, func(event *hz.MessagePublished) { hear(event.Value) }))
		return func(word string) error { return news.Publish(ctx, word) }
	default:
		items, _ := listenToItems(client, structure, name, func(_ hz.ItemEventType, item any) { hear(item) })
		return func(word string) error { return errorOf(items.Add(ctx, word)) }
	}
}

// An echo is listeners on structures of one kind that are spread over the members.
type echo struct {
	inbox
	writes map[string]func(word string) error
	round  int
}

func newEcho(client *hz.Client, structure, prefix string) *echo {
	e := &echo{writes: map[string]func(string) error{}}
	for _, name := range spread(prefix) {
		e.writes[name] = listen(client, structure, name, e.put)
	}
	return e
}

func (e *echo) hearsEachWrite() {
	words := e.write()
	e.take(len(words)).holds(words...)
}

// hearsAgain is for a new connection, where a client registers again without saying when it has.
func (e *echo) hearsAgain() {
	var rounds [][]any
	eventually(func() bool {
		rounds = append(rounds, e.write())
		for _, words := range rounds {
			if e.hasHeard(words) {
				return true
			}
		}
		return false
	}, true)
}

func (e *echo) hasHeard(words []any) bool {
	heard := map[any]bool{}
	for _, word := range e.heard() {
		heard[word] = true
	}
	for _, word := range words {
		if !heard[word] {
			return false
		}
	}
	return true
}

func (e *echo) write() (words []any) {
	e.round++
	for name, write := range e.writes {
		word := fmt.Sprint(name, "/", e.round)
		check(write(word))
		words = append(words, word)
	}
	return words
}
