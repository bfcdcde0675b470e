// What Filbert lacks, or has no worker for, fails at once, is counted, and leaves the client usable.

package main

import (
	"strconv"
	"time"

	"github.com/hazelcast/hazelcast-go-client/hzerrors"
	"github.com/hazelcast/hazelcast-go-client/serialization"
)

// Far below the time for which a client would resend a call.
const atOnce = 5 * time.Second

// javaCode names a class that a Hazelcast member would have to have.
type javaCode struct{}

func (javaCode) FactoryID() int32                          { return 66 }
func (javaCode) ClassID() int32                            { return 1 }
func (javaCode) ReadData(serialization.DataInput)          {}
func (javaCode) WriteData(output serialization.DataOutput) { output.WriteInt32(1) }

func refusals(g *group) {
	refused := func(title string, kind error, call func(name string) error) {
		g.scenario("Refusal", title, func(name string) {
			counted := func() int { return must(strconv.Atoi(ask("refusals"))) }
			before, began := counted(), time.Now()
			fails(call(name), kind)
			require(time.Since(began) < atOnce, "it took %v", time.Since(began))
			require(counted() > before, "it was not counted")
			expect(must(g.client.GetMap(ctx, "untouched")).IsEmpty(ctx)).is(true)
		})
	}

	refused("entry processors", hzerrors.ErrHazelcastSerialization, func(name string) error {
		return errorOf(must(g.client.GetMap(ctx, name)).ExecuteOnKey(ctx, javaCode{}, "nuts"))
	})
	refused("interceptors", hzerrors.ErrUnsupportedOperation, func(name string) error {
		return errorOf(must(g.client.GetMap(ctx, name)).AddInterceptor(ctx, javaCode{}))
	})
	refused("functions on atomic values", hzerrors.ErrUnsupportedOperation, func(name string) error {
		return must(g.client.CPSubsystem().GetAtomicLong(ctx, name)).Alter(ctx, javaCode{})
	})
	refused("SQL", hzerrors.ErrUnsupportedOperation, func(string) error {
		return errorOf(g.client.SQL().Execute(ctx, "SELECT 1"))
	})
}
