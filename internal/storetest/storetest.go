// Package storetest holds the tests that every store must pass. They run in virtual time.
package storetest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// A Backend makes empty storage inside a synctest bubble, whose clock the storage
// must follow. Each call of join returns a store on it, as a further process would open.
type Backend func(t *testing.T) (join func() polite.Store)

// run runs each test in a bubble, on new storage.
func run[T any](t *testing.T, b Backend, tests map[string]func(T), setUp func(*testing.T, func() polite.Store) T) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				defer time.Sleep(15 * time.Second) // for the store's goroutines to end
				test(setUp(t, b(t)))
			})
		})
	}
}

func between[N int | int64 | time.Duration](t *testing.T, what string, got, least, most N) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}
