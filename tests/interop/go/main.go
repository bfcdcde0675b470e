// Runs the named groups of scenarios with Hazelcast's Go client, for the driver.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"time"

	hz "github.com/hazelcast/hazelcast-go-client"
)

// Each of these runs its scenarios in order.
var groups = map[string]func(*group){
	"maps":         maps,
	"queries":      queries,
	"collections":  collections,
	"messaging":    messaging,
	"coordination": coordination,
	"catalogs":     catalogs,
	"connection":   connection,
	"refusals":     refusals,
	"failover":     failover,
	"restarts":     restarts,
	"security":     security,
}

func main() {
	fmt.Println("@client", hz.ClientVersion)
	status := 0
	for _, name := range os.Args[1:] {
		g := &group{}
		// A secured cluster lets in only the clients that its scenarios make.
		if name != "security" {
			g.client, g.other = g.connect(), g.connect()
		}
		groups[name](g)
		for _, client := range g.clients {
			check(client.Shutdown(ctx))
		}
		if g.failed {
			status = 1
		}
	}
	os.Exit(status)
}

// A group is what some scenarios share.
type group struct {
	client, other *hz.Client
	clients       []*hz.Client
	failed        bool
}

// scenario runs and reports a body, which fails by panicking. It gets a name that no other scenario uses.
func (g *group) scenario(structure, title string, body func(name string)) {
	name := structure + " " + title
	ended := make(chan string, 1)
	go func() {
		defer close(ended)
		defer func() {
			if fault := recover(); fault != nil {
				ended <- fmt.Sprintf("%v\n%s", fault, debug.Stack())
			}
		}()
		body(name)
	}()

	fault := "the scenario did not end"
	select {
	case fault = <-ended:
	case <-time.After(3 * deadline):
	}
	if fault == "" {
		fmt.Println("@pass", name)
		return
	}
	fmt.Println("@fail", name)
	fmt.Fprintf(os.Stderr, "%s: %s\n", name, fault)
	g.failed = true
}
