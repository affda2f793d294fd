package polite_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
)

func serveStall(rw http.ResponseWriter, req *http.Request) {
	flushText(rw, "start")
	serveNothing(rw, req)
}

// Each case has one short limit and a phase that never ends, so the machine's speed cannot change the result.
func TestEachTimeoutCutsItsPhaseOnASocket(t *testing.T) {
	t.Parallel()
	const limit = 50 * ms
	for _, tc := range []struct {
		field    string
		timeouts polite.Timeouts
		serve    http.HandlerFunc
		upload   io.Reader
	}{
		{"Write", polite.Timeouts{Write: limit}, serveNothing, endless},
		{"Header", polite.Timeouts{Header: limit}, serveNothing, nil},
		{"Read", polite.Timeouts{Read: limit}, serveStall, nil},
		{"Attempt", polite.Timeouts{Attempt: limit}, serveDots(10_000, 5*ms), nil},
		{"Total", polite.Timeouts{Total: limit}, serveDots(10_000, 5*ms), nil},
	} {
		t.Run(tc.field, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, p protocol) {
				w := overSocket(t, p, tc.serve)
				_, err := fetchAll(w.client(polite.Policy{Timeout: tc.timeouts, Retry: once}), w.post(tc.upload))
				w.wantTimeout(err, tc.field)
			})
		})
	}
	t.Run("Connect", func(t *testing.T) {
		onBothProtocols(t, func(t *testing.T, p protocol) {
			w := overSocketTLS(t, p, true, serveHello)
			w.url = "https://" + w.loopbackListener().Addr().String()
			_, err := fetchAll(w.client(polite.Policy{Timeout: polite.Timeouts{Connect: limit}, Retry: once}), w.get("/"))
			w.wantTimeout(err, "Connect")
		})
	})
}

func TestSteadyBodyOutlastsTheReadTimeoutOnASocket(t *testing.T) {
	t.Parallel()
	onBothProtocols(t, func(t *testing.T, p protocol) {
		w := overSocket(t, p, serveDots(100, 20*ms))
		w.wantBody(w.client(polite.Policy{Timeout: polite.Timeouts{Read: 1500 * ms}}), w.get("/"), strings.Repeat(".", 100))
	})
}

// tightPhases limits every phase to a second.
var tightPhases = polite.Timeouts{Connect: sec, Write: sec, Header: sec, Read: sec}

// slowSource yields "slow", a byte a minute.
func slowSource() io.Reader {
	text := strings.NewReader("slow")
	return sourceFunc(func(p []byte) (int, error) {
		time.Sleep(time.Minute)
		return text.Read(p[:1])
	})
}

func TestStalledPhaseIsCutByItsOwnLimitAlone(t *testing.T) {
	t.Parallel()
	serveAfterUpload := func(rw http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		serveNothing(rw, req)
	}
	for _, tc := range []struct {
		name, field string
		own         polite.Timeouts
		serve       http.HandlerFunc
		upload      int64
	}{
		{"upload", "Write", polite.Timeouts{Write: time.Minute}, serveNothing, 64 << 20},
		{"end of an upload", "Write", polite.Timeouts{Write: time.Minute}, serveNothing, 1<<20 + 1}, // just past HTTP/2's window
		{"headers", "Header", polite.Timeouts{Header: time.Minute}, serveNothing, 0},
		{"headers after an upload", "Header", polite.Timeouts{Header: time.Minute}, serveAfterUpload, 1 << 20},
		{"body", "Read", polite.Timeouts{Read: time.Minute}, serveStall, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			overPipes(t, tc.serve, func(w *wire) {
				req := w.post(nil)
				if tc.upload > 0 {
					req = w.post(io.LimitReader(endless, tc.upload))
					req.ContentLength = tc.upload
				}
				req = req.WithContext(polite.WithOverride(req.Context(), polite.Override{Timeout: tc.own}))
				began := time.Now()
				_, err := fetchAll(w.client(polite.Policy{Timeout: tightPhases}), req)
				w.wantTimeout(err, tc.field)
				if took := time.Since(began); took != time.Minute {
					w.Errorf("cut after %v, want 1m", took)
				}
				w.wantSeen(1, 1)
			})
		})
	}
}

func TestSlowUploadSourceTripsNoPhaseTimeout(t *testing.T) {
	t.Parallel()
	overPipes(t, serveEcho, func(w *wire) {
		w.wantBody(w.client(polite.Policy{Timeout: tightPhases}), w.post(slowSource()), "slow")
	})
}

func TestSteadyUploadTripsNoPhaseTimeout(t *testing.T) {
	t.Parallel()
	sip := func(rw http.ResponseWriter, req *http.Request) {
		for err := error(nil); err == nil; time.Sleep(100 * ms) {
			_, err = io.CopyN(io.Discard, req.Body, 256<<10)
		}
		serveHello(rw, req)
	}
	overPipes(t, sip, func(w *wire) {
		w.wantBody(w.client(polite.Policy{Timeout: tightPhases}), w.post(io.LimitReader(endless, 8<<20)), "hello")
	})
}

func TestSlowConsumerTripsNoPhaseTimeout(t *testing.T) {
	t.Parallel()
	overPipes(t, serveDots(3, 0), func(w *wire) {
		resp := w.open(w.client(polite.Policy{Timeout: tightPhases}), w.get("/"))
		for range 3 {
			time.Sleep(time.Minute)
			w.wantNext(resp.Body, ".")
		}
		_, err := io.ReadAll(resp.Body)
		w.must(err)
	})
}

func TestReadTimeoutIsOnTimeAfterTheCallerHasPaused(t *testing.T) {
	t.Parallel()
	overPipes(t, serveStall, func(w *wire) {
		resp := w.open(w.client(polite.Policy{Timeout: polite.Timeouts{Read: 5 * sec}}), w.get("/"))
		time.Sleep(6 * sec) // by when the next limit in sight is the unread body's 30s
		began := time.Now()
		_, err := io.ReadAll(resp.Body)
		w.wantTimeout(err, "Read")
		if took := time.Since(began); took != 5*sec {
			w.Errorf("cut after %v, want 5s", took)
		}
	})
}

func TestAttemptAndTotalCutASlowCaller(t *testing.T) {
	t.Parallel()
	for field, timeouts := range map[string]polite.Timeouts{"Attempt": {Attempt: 10 * sec}, "Total": {Total: 10 * sec}} {
		t.Run(field+"/source", func(t *testing.T) {
			overPipes(t, serveEcho, func(w *wire) {
				silent, _ := io.Pipe()
				began := time.Now()
				_, err := fetchAll(w.client(polite.Policy{Timeout: timeouts}), w.post(silent))
				w.wantTimeout(err, field)
				if took := time.Since(began); took != 10*sec {
					w.Errorf("cut after %v, want 10s", took)
				}
			})
		})
		t.Run(field+"/consumer", func(t *testing.T) {
			overPipes(t, serveStall, func(w *wire) {
				resp := w.open(w.client(polite.Policy{Timeout: timeouts}), w.get("/"))
				time.Sleep(time.Minute)
				_, err := io.ReadAll(resp.Body)
				w.wantTimeout(err, field)
			})
		})
	}
}

func TestRetryWakesTheReadOfAStalledErrorBody(t *testing.T) {
	t.Parallel()
	serve := func(rw http.ResponseWriter, req *http.Request) {
		rw.WriteHeader(http.StatusBadGateway)
		serveStall(rw, req)
	}
	overPipes(t, serve, func(w *wire) {
		began := time.Now()
		w.open(w.client(polite.Policy{Retry: polite.Retry{Attempts: 2}}), w.get("/"))
		if n, took := w.requests.Load(), time.Since(began); n != 2 || took > 2*sec {
			w.Errorf("the server saw %d requests in %v, want 2 within 2s", n, took)
		}
	})
}
