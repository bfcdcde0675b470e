// Assertions and waits. Each panics when it fails.

package main

import (
	"errors"
	"fmt"
	"reflect"
	"sort"
	"strings"
	"time"

	"github.com/hazelcast/hazelcast-go-client/serialization"
	"github.com/hazelcast/hazelcast-go-client/types"
)

func require(condition bool, format string, arguments ...any) {
	if !condition {
		panic(fmt.Sprintf(format, arguments...))
	}
}

func check(err error) {
	require(err == nil, "unexpected error: %v", err)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func fails(err, kind error) {
	require(errors.Is(err, kind), "expected %q, but the error is %v", kind, err)
}

func errorOf[T any](_ T, err error) error {
	return err
}

// A result is a value to be checked.
type result struct{ value any }

// expect takes the result of a call, which must have succeeded.
func expect[T any](value T, err error) result {
	return result{must(value, err)}
}

func (r result) is(expected any) {
	same(describe(r.value), describe(expected))
}

// lists checks the items in order.
func (r result) lists(expected ...any) {
	r.is(expected)
}

// holds checks the items in any order.
func (r result) holds(expected ...any) {
	same(describeSorted(r.value), describeSorted(expected))
}

func same(found, expected string) {
	require(found == expected, "expected %s, but found %s", expected, found)
}

// describe gives the same text only for equal values of the same type, except that an int counts as the int64
// that the client sends for it, and that all slices are alike.
func describe(value any) string {
	switch value := value.(type) {
	case int:
		return describe(int64(value))
	case types.Entry:
		return describe(value.Key) + ": " + describe(value.Value)
	case serialization.JSON:
		return fmt.Sprintf("JSON(%s)", []byte(value))
	}
	if reflect.ValueOf(value).Kind() == reflect.Slice {
		return "[" + strings.Join(describeEach(value), ", ") + "]"
	}
	return fmt.Sprintf("%T(%v)", value, value)
}

func describeEach(slice any) []string {
	items := reflect.ValueOf(slice)
	return series(items.Len(), func(index int) string { return describe(items.Index(index).Interface()) })
}

func describeSorted(slice any) string {
	items := describeEach(slice)
	sort.Strings(items)
	return "[" + strings.Join(items, ", ") + "]"
}

// await polls a condition, which also says what is waited for.
func await(condition func() (bool, string)) {
	began := time.Now()
	for met, what := condition(); !met; met, what = condition() {
		require(time.Since(began) < deadline, "waited for %s", what)
		time.Sleep(20 * time.Millisecond)
	}
}

func eventually[T any](read func() T, expected any) {
	await(func() (bool, string) {
		found, wanted := describe(read()), describe(expected)
		return found == wanted, wanted + ", but it is still " + found
	})
}

// A pending call runs beside the scenario.
type pending struct {
	ended chan struct{}
	value any
	err   error
}

func begin[T any](call func() (T, error)) *pending {
	p := &pending{ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		defer func() {
			if fault := recover(); fault != nil {
				p.err = fmt.Errorf("%v", fault)
			}
		}()
		p.value, p.err = call()
	}()
	return p
}

func (p *pending) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *pending) isBlocked() {
	if p.hasEnded() {
		panic(fmt.Sprintf("the call has ended, with %v and error %v", p.value, p.err))
	}
}

func (p *pending) wait() (any, error) {
	eventually(p.hasEnded, true)
	return p.value, p.err
}

func beginMany[T any](count int, call func() (T, error)) []*pending {
	return series(count, func(int) *pending { return begin(call) })
}

func waitForAll(calls []*pending) result {
	return result{series(len(calls), func(index int) any { return must(calls[index].wait()) })}
}
