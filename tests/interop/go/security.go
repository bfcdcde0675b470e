// TLS, logins and roles. `driver/secured.py` has the users and the certificates.

package main

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	hz "github.com/hazelcast/hazelcast-go-client"
	"github.com/hazelcast/hazelcast-go-client/cluster"
	"github.com/hazelcast/hazelcast-go-client/hzerrors"
	"github.com/hazelcast/hazelcast-go-client/types"
)

func security(g *group) {
	password, trust := os.Getenv("INTEROP_PASSWORD"), trusting("ca")

	g.scenario("Security", "a password logs in to every member over TLS", func(name string) {
		stock := must(g.connect(trust, login("shop", password)).GetMap(ctx, name))
		eventually(func() string { return ask("connections") }, "1 1 1")
		// Each value takes many TLS records.
		large := strings.Repeat("nuts", 100_000)
		for _, key := range spread("key") {
			check(stock.Set(ctx, key, large))
			expect(stock.Get(ctx, key)).is(large)
		}
	})

	g.scenario("Security", "a certificate logs in", func(name string) {
		stock := must(g.connect(trust, certificate("ada")).GetMap(ctx, name))
		check(stock.Set(ctx, "nuts", 1))
		expect(stock.Get(ctx, "nuts")).is(1)
	})

	g.scenario("Security", "a wrong password is refused", func(string) {
		before := must(strconv.Atoi(ask("failed-logins")))
		turnedAway(trust, login("shop", "wrong"))
		require(must(strconv.Atoi(ask("failed-logins"))) > before, "it was not counted")
	})

	g.scenario("Security", "neither side trusts another authority", func(string) {
		turnedAway(trusting("other-ca"), login("shop", password))
		// In TLS 1.3 the refusal follows the handshake, and this client then may wait beyond its timeout.
		turnedAway(trust, certificate("other-ada"), func(config *hz.Config) {
			older := config.Cluster.Network.SSL.TLSConfig()
			older.MaxVersion = tls.VersionTLS12
			config.Cluster.Network.SSL.SetTLSConfig(older)
		})
	})

	g.scenario("Security", "a reader cannot write", func(name string) {
		check(must(g.connect(trust, login("shop", password)).GetMap(ctx, name)).Set(ctx, "nuts", 1))
		stock := must(g.connect(trust, login("reader", password)).GetMap(ctx, name))
		fails(stock.Set(ctx, "nuts", 2), hzerrors.ErrAccessControl)
		expect(stock.Get(ctx, "nuts")).is(1)
	})
}

func keyFile(name string) string {
	return filepath.Join(os.Getenv("INTEROP_KEYS"), name)
}

func trusting(authority string) option {
	return func(config *hz.Config) {
		// This client expects the one name of every member, and ignores it if it is set after the authority.
		config.Cluster.Network.SSL = cluster.SSLConfig{Enabled: true, ServerName: "grid.test"}
		check(config.Cluster.Network.SSL.SetCAPath(keyFile(authority + ".pem")))
	}
}

func login(user, password string) option {
	return func(config *hz.Config) {
		config.Cluster.Security.Credentials = cluster.CredentialsConfig{Username: user, Password: password}
	}
}

func certificate(name string) option {
	return func(config *hz.Config) {
		check(config.Cluster.Network.SSL.AddClientCertAndKeyPath(keyFile(name+".pem"), keyFile(name+".key")))
	}
}

func turnedAway(options ...option) {
	config := configure(options...)
	config.Cluster.ConnectionStrategy.Timeout = types.Duration(500 * time.Millisecond)
	fails(errorOf(hz.StartNewClientWithConfig(ctx, config)), hzerrors.ErrIllegalState)
}
