package batch_test

import (
	"net/http"
	"testing"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
)

// BenchmarkRun times one request, from its making to its handler, with 1,000 hosts that answer at once.
func BenchmarkRun(b *testing.B) {
	base := BaseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: http.StatusOK}, nil })
	client := polite.Must(polite.NewTransport(base, polite.Config{})).Client()
	b.ReportAllocs()
	if err := batch.Run(b.Context(), client, urls(b.N, func(i int) int { return i % 1000 }), func(r *batch.Result) error { return r.Err }, batch.Options{}); err != nil {
		b.Fatal(err)
	}
}
