package transport_test

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestMaxBodyGivesThatManyBytesAndThenAnError(t *testing.T) {
	serve := func(h Hit) Reply { return OK.With(h.Path[1:]) }
	Play(t, polite.Policy{MaxBody: 5}, serve, func(r *Rig) {
		for _, fits := range []string{"", "1234", "12345"} {
			if a := r.Get(Site + "/" + fits); a.Err != nil || a.Body != fits {
				r.Errorf("got %+v, want %q", a, fits)
			}
		}
		for range 20 { // more than would open the breaker
			a := r.Get(Site + "/123456")
			if e := r.WantError(a, polite.ErrBodyTooLarge); a.Body != "12345" || a.Elapsed != 0 || !strings.Contains(e.Error(), "over 5 bytes: raise MaxBody") {
				r.Fatalf("got %+v", a)
			}
		}
		r.WantHits(23)
	})
}

func TestBodyThatIsTooLargeFreesItsSlotWithoutAClose(t *testing.T) {
	Play(t, polite.Policy{MaxBody: 5, Concurrency: 1}, Always(OK.With("a long, long body")), func(r *Rig) {
		for range 2 {
			_, _ = io.ReadAll(polite.Must(r.Client.Get(Site)).Body) //nolint:bodyclose // that is the point
		}
		r.WantArrivals(0, 0)
		if _, peak := r.Open(); peak != 1 {
			r.Errorf("%d requests were open at once", peak)
		}
	})
}

func TestMaxBodyCutsAnEndlessBodyAfterDecompression(t *testing.T) {
	endless := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		for zeros := make([]byte, 1<<16); r.Context().Err() == nil && zip.Flush() == nil; {
			_, _ = zip.Write(zeros)
		}
	}
	OverPipes(t, endless, func(w *Wire) {
		resp := w.Open(w.Client(polite.Policy{MaxBody: 1 << 20}), w.Get("/"))
		defer resp.Body.Close()
		if n, err := io.Copy(io.Discard, resp.Body); n != 1<<20 || !errors.Is(err, polite.ErrBodyTooLarge) || !resp.Uncompressed {
			w.Errorf("read %d bytes and got %v", n, err)
		}
	})
}

func TestMaxBodySparesRobotsTxt(t *testing.T) {
	p := polite.Policy{MaxBody: 5, Robots: polite.On, UserAgent: BotAgent}
	Play(t, p, Script(OK.With("User-agent: *\nDisallow: /private"), OK), func(r *Rig) {
		r.WantDisallowed(Site + "/private")
		r.WantStatus(r.Get(Site+"/public"), 200)
	})
}

func TestMaxBodySparesAnUpgradedConnection(t *testing.T) {
	base := BaseFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: io.NopCloser(strings.NewReader("a long talk"))}, nil
	})
	resp := polite.Must(polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{MaxBody: 5}})).Client().Get(Site))
	defer resp.Body.Close()
	if talk, err := io.ReadAll(resp.Body); string(talk) != "a long talk" || err != nil {
		t.Errorf("got %q, %v", talk, err)
	}
}
