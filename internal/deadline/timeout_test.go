package deadline_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// Each case has one short limit and a phase that never ends, so the machine's speed cannot change the result.
func TestEachTimeoutCutsItsPhaseOnASocket(t *testing.T) {
	t.Parallel()
	const limit = 50 * Ms
	for _, tc := range []struct {
		field    string
		timeouts polite.Timeouts
		serve    http.HandlerFunc
		upload   io.Reader
	}{
		{"Write", polite.Timeouts{Write: limit}, ServeNothing, Endless},
		{"Header", polite.Timeouts{Header: limit}, ServeNothing, nil},
		{"Read", polite.Timeouts{Read: limit}, ServeStall, nil},
		{"Attempt", polite.Timeouts{Attempt: limit}, ServeDots(10_000, 5*Ms), nil},
		{"Total", polite.Timeouts{Total: limit}, ServeDots(10_000, 5*Ms), nil},
	} {
		t.Run(tc.field, func(t *testing.T) {
			OnBothProtocols(t, func(t *testing.T, p Protocol) {
				w := OverSocket(t, p, tc.serve)
				_, err := FetchAll(w.Client(polite.Policy{Timeout: tc.timeouts, Retry: Once}), w.Post(tc.upload))
				w.WantTimeout(err, tc.field)
			})
		})
	}
	t.Run("Connect", func(t *testing.T) {
		OnBothProtocols(t, func(t *testing.T, p Protocol) {
			w := OverSocketTLS(t, p, true, ServeHello)
			w.URL = "https://" + w.LoopbackListener().Addr().String()
			_, err := FetchAll(w.Client(polite.Policy{Timeout: polite.Timeouts{Connect: limit}, Retry: Once}), w.Get("/"))
			w.WantTimeout(err, "Connect")
		})
	})
}

func TestSteadyBodyOutlastsTheReadTimeoutOnASocket(t *testing.T) {
	t.Parallel()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		w := OverSocket(t, p, ServeDots(100, 20*Ms))
		w.WantBody(w.Client(polite.Policy{Timeout: polite.Timeouts{Read: 1500 * Ms}}), w.Get("/"), strings.Repeat(".", 100))
	})
}

// tightPhases limits every phase to a second.
var tightPhases = polite.Timeouts{Connect: Sec, Write: Sec, Header: Sec, Read: Sec}

// slowSource yields "slow", a byte a minute.
func slowSource() io.Reader {
	text := strings.NewReader("slow")
	return SourceFunc(func(p []byte) (int, error) {
		time.Sleep(time.Minute)
		return text.Read(p[:1])
	})
}

func TestStalledPhaseIsCutByItsOwnLimitAlone(t *testing.T) {
	t.Parallel()
	serveAfterUpload := func(rw http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		ServeNothing(rw, req)
	}
	for _, tc := range []struct {
		name, field string
		own         polite.Timeouts
		serve       http.HandlerFunc
		upload      int64
	}{
		{"upload", "Write", polite.Timeouts{Write: time.Minute}, ServeNothing, 64 << 20},
		{"end of an upload", "Write", polite.Timeouts{Write: time.Minute}, ServeNothing, 1<<20 + 1}, // just past HTTP/2's window
		{"headers", "Header", polite.Timeouts{Header: time.Minute}, ServeNothing, 0},
		{"headers after an upload", "Header", polite.Timeouts{Header: time.Minute}, serveAfterUpload, 1 << 20},
		{"body", "Read", polite.Timeouts{Read: time.Minute}, ServeStall, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			OverPipes(t, tc.serve, func(w *Wire) {
				req := w.Post(nil)
				if tc.upload > 0 {
					req = w.Post(io.LimitReader(Endless, tc.upload))
					req.ContentLength = tc.upload
				}
				req = req.WithContext(polite.WithOverride(req.Context(), polite.Override{Timeout: tc.own}))
				began := time.Now()
				_, err := FetchAll(w.Client(polite.Policy{Timeout: tightPhases}), req)
				w.WantTimeout(err, tc.field)
				if took := time.Since(began); took != time.Minute {
					w.Errorf("cut after %v, want 1m", took)
				}
				w.WantSeen(1, 1)
			})
		})
	}
}

func TestSlowUploadSourceTripsNoPhaseTimeout(t *testing.T) {
	t.Parallel()
	OverPipes(t, ServeEcho, func(w *Wire) {
		w.WantBody(w.Client(polite.Policy{Timeout: tightPhases}), w.Post(slowSource()), "slow")
	})
}

func TestSteadyUploadTripsNoPhaseTimeout(t *testing.T) {
	t.Parallel()
	sip := func(rw http.ResponseWriter, req *http.Request) {
		for err := error(nil); err == nil; time.Sleep(100 * Ms) {
			_, err = io.CopyN(io.Discard, req.Body, 256<<10)
		}
		ServeHello(rw, req)
	}
	OverPipes(t, sip, func(w *Wire) {
		w.WantBody(w.Client(polite.Policy{Timeout: tightPhases}), w.Post(io.LimitReader(Endless, 8<<20)), "hello")
	})
}

func TestSlowConsumerTripsNoPhaseTimeout(t *testing.T) {
	t.Parallel()
	OverPipes(t, ServeDots(3, 0), func(w *Wire) {
		resp := w.Open(w.Client(polite.Policy{Timeout: tightPhases}), w.Get("/"))
		for range 3 {
			time.Sleep(time.Minute)
			w.WantNext(resp.Body, ".")
		}
		_, err := io.ReadAll(resp.Body)
		w.Must(err)
	})
}

func TestReadTimeoutIsOnTimeAfterTheCallerHasPaused(t *testing.T) {
	t.Parallel()
	OverPipes(t, ServeStall, func(w *Wire) {
		resp := w.Open(w.Client(polite.Policy{Timeout: polite.Timeouts{Read: 5 * Sec}}), w.Get("/"))
		time.Sleep(6 * Sec) // by when the next limit in sight is the unread body's 30s
		began := time.Now()
		_, err := io.ReadAll(resp.Body)
		w.WantTimeout(err, "Read")
		if took := time.Since(began); took != 5*Sec {
			w.Errorf("cut after %v, want 5s", took)
		}
	})
}

func TestAttemptAndTotalCutASlowCaller(t *testing.T) {
	t.Parallel()
	for field, timeouts := range map[string]polite.Timeouts{"Attempt": {Attempt: 10 * Sec}, "Total": {Total: 10 * Sec}} {
		t.Run(field+"/source", func(t *testing.T) {
			OverPipes(t, ServeEcho, func(w *Wire) {
				silent, _ := io.Pipe()
				began := time.Now()
				_, err := FetchAll(w.Client(polite.Policy{Timeout: timeouts}), w.Post(silent))
				w.WantTimeout(err, field)
				if took := time.Since(began); took != 10*Sec {
					w.Errorf("cut after %v, want 10s", took)
				}
			})
		})
		t.Run(field+"/consumer", func(t *testing.T) {
			OverPipes(t, ServeStall, func(w *Wire) {
				resp := w.Open(w.Client(polite.Policy{Timeout: timeouts}), w.Get("/"))
				time.Sleep(time.Minute)
				_, err := io.ReadAll(resp.Body)
				w.WantTimeout(err, field)
			})
		})
	}
}

func TestRetryWakesTheReadOfAStalledErrorBody(t *testing.T) {
	t.Parallel()
	serve := func(rw http.ResponseWriter, req *http.Request) {
		rw.WriteHeader(http.StatusBadGateway)
		ServeStall(rw, req)
	}
	OverPipes(t, serve, func(w *Wire) {
		began := time.Now()
		w.Open(w.Client(polite.Policy{Retry: polite.Retry{Attempts: 2}}), w.Get("/"))
		if n, took := w.Requests.Load(), time.Since(began); n != 2 || took > 2*Sec {
			w.Errorf("the server saw %d requests in %v, want 2 within 2s", n, took)
		}
	})
}
