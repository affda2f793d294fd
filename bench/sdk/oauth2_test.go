package sdk

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"golang.org/x/oauth2"

	"github.com/polite/polite"
)

// refreshing returns a client that has to get its first token from srv.
func refreshing(t *testing.T, srv *server, cfg polite.Config) *http.Client {
	conf := &oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: srv.url + "token", AuthStyle: oauth2.AuthStyleInParams}}
	return polite.Must(newOAuth2(bounded(t), conf, &oauth2.Token{RefreshToken: "test"}, cfg))
}

func TestEachAttemptCarriesAFreshToken(t *testing.T) {
	srv := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token": // oauth2 takes a token that lasts a second for expired
			_, _ = fmt.Fprintf(w, `{"access_token":"t%d","expires_in":1}`, n)
		case n == 2:
			unavailable(n, w, r)
		default:
			succeed(w)
		}
	})
	cfg := quick()
	cfg.Default.Concurrency = 1 // the token comes from the same host while the call holds this slot
	if err := restyGet(bounded(t), refreshing(t, srv, cfg), srv.url); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, h := range srv.hits() {
		got = append(got, h.header.Get("Authorization"))
	}
	if want := []string{"", "Bearer t1", "", "Bearer t3"}; !slices.Equal(got, want) {
		t.Errorf("the server saw %q, want %q", got, want)
	}
}

func TestTokenEndpointFails(t *testing.T) {
	for _, tc := range []struct {
		name         string
		check        bool
		status, hits int
	}{
		{"refused", false, http.StatusBadRequest, 5},
		{"refused, with the check", true, http.StatusBadRequest, 1},
		{"down, with the check", true, http.StatusServiceUnavailable, 5},
	} {
		t.Run(tc.name, func(t *testing.T) {
			srv := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(tc.status)
				_, _ = fmt.Fprint(w, `{"error":"invalid_grant"}`)
			})
			cfg := quick()
			if tc.check {
				cfg.Default.Retry.Check = unlessTokenRefused
			}
			err := restyGet(bounded(t), refreshing(t, srv, cfg), srv.url)
			if e, ok := errors.AsType[*oauth2.RetrieveError](err); !ok || e.ErrorCode != "invalid_grant" {
				t.Errorf("got %v, want a RetrieveError", err)
			}
			srv.wantHits(t, tc.hits)
		})
	}
}
