// Connecting, listening, and asking things of the driver.

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/cluster"
	"github.com/hazelcast/hazelcast-go-client/logger"
	"github.com/hazelcast/hazelcast-go-client/types"
)

const deadline = 30 * time.Second

var (
	// Calls need no deadline of their own, as each scenario has one.
	ctx     = context.Background()
	members = strings.Split(os.Getenv("INTEROP_MEMBERS"), ",")
	answers = bufio.NewReader(os.Stdin)
)

type option func(*hz.Config)

// connect starts a client that lasts until the end of the group.
func (g *group) connect(options ...option) *hz.Client {
	client := must(hz.StartNewClientWithConfig(ctx, configure(options...)))
	g.clients = append(g.clients, client)
	return client
}

func configure(options ...option) hz.Config {
	var config hz.Config
	config.Cluster.Network.SetAddresses(members...)
	config.Cluster.InvocationTimeout = types.Duration(deadline)
	config.Cluster.ConnectionStrategy.Timeout = types.Duration(2 * deadline)
	config.Cluster.ConnectionStrategy.Retry.InitialBackoff = types.Duration(100 * time.Millisecond)
	config.Cluster.ConnectionStrategy.Retry.MaxBackoff = types.Duration(500 * time.Millisecond)
	config.Logger.Level = logger.ErrorLevel
	config.Serialization.Compact.SetSerializers(personSerializer{})
	config.Serialization.SetPortableFactories(portableFactory{})
	for _, apply := range options {
		apply(&config)
	}
	return config
}

// singleConnection goes to the first address that answers, which is the member that the driver kills.
// This client reconnects only to the addresses that it was given, so it keeps all three.
func singleConnection(config *hz.Config) {
	config.Cluster.Unisocket = true
}

func ask(request string) string {
	fmt.Println("@ask", request)
	return strings.TrimSpace(must(answers.ReadString('\n')))
}

// series gives item(0), item(1) and so on.
func series[T any](count int, item func(int) T) []T {
	items := make([]T, count)
	for number := range items {
		items[number] = item(number)
	}
	return items
}

func numbers(count int) []any {
	return series(count, func(number int) any { return number })
}

// spread gives enough names for every member to own some.
func spread(prefix string) []string {
	return series(12, func(number int) string { return fmt.Sprint(prefix, "-", number) })
}

func entry(key, value any) types.Entry {
	return types.Entry{Key: key, Value: value}
}

// An inbox holds what listeners have heard.
type inbox struct {
	mutex  sync.Mutex
	events []any
}

func (in *inbox) put(event any) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.events = append(in.events, event)
}

func (in *inbox) heard() []any {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	return append([]any(nil), in.events...)
}

// take waits for some events, and removes them.
func (in *inbox) take(count int) result {
	await(func() (bool, string) {
		heard := in.heard()
		return len(heard) >= count, fmt.Sprintf("%d events, but heard only %s", count, describe(heard))
	})
	in.mutex.Lock()
	defer in.mutex.Unlock()
	taken := in.events[:count:count]
	in.events = in.events[count:]
	return result{taken}
}

// change is how onEntry notes an event.
func change(kind hz.EntryEventType, key, oldValue, value any) []any {
	return []any{kind, key, oldValue, value}
}

func (in *inbox) onEntry(event *hz.EntryNotified) {
	in.put(change(event.EventType, event.Key, event.OldValue, event.Value))
}

// onWrites is a listener for additions, updates and removals.
func (in *inbox) onWrites() hz.MapListener {
	return hz.MapListener{EntryAdded: in.onEntry, EntryUpdated: in.onEntry, EntryRemoved: in.onEntry}
}

// A roster is a client's view of the members, which it tells only to listeners.
type roster struct {
	mutex   sync.Mutex
	present map[types.UUID]string
}

func (r *roster) watch(config *hz.Config) {
	r.present = map[types.UUID]string{}
	config.AddMembershipListener(func(event cluster.MembershipStateChanged) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if event.State == cluster.MembershipStateAdded {
			r.present[event.Member.UUID] = event.Member.Address.String()
		} else {
			delete(r.present, event.Member.UUID)
		}
	})
}

func (r *roster) becomes(addresses []string) {
	eventually(func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		var present []string
		for _, address := range r.present {
			present = append(present, address)
		}
		return describeSorted(present) == describeSorted(addresses)
	}, true)
}
