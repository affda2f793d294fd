package robots

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/polite/polite/internal/hint"
)

// ErrWithheld means that the host gave no file, and did not say that there is none.
// RFC 9309 then allows all, but rules that were read earlier may well still hold.
var ErrWithheld = errors.New("robots.txt is withheld")

// Read returns the rules in the response to a request for robots.txt, or nil if there is no such file.
// An error other than [ErrWithheld] means that the file cannot be had for now.
func Read(resp *http.Response, userAgent string) (*Rules, error) {
	switch status := resp.StatusCode; {
	case resp.Header.Get("Cf-Mitigated") == "challenge":
		return nil, fmt.Errorf("a challenge page with status %d", status)
	case asksToComeBack(resp):
		return nil, fmt.Errorf("status %d", status)
	case status == http.StatusNotFound || status == http.StatusGone:
		return nil, nil
	case status >= 300:
		return nil, ErrWithheld
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, MaxSize+1))
	if err != nil {
		return nil, err
	}
	return Parse(data, userAgent), nil
}

// asksToComeBack reports whether resp is a throttle or a passing failure.
func asksToComeBack(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	case http.StatusForbidden:
		_, namesWait := hint.Wait(resp.StatusCode, resp.Header, time.Now())
		quota, _ := hint.ReadQuotas(nil, resp.Header, "", time.Now).Binding()
		return namesWait || quota.Remaining == 0
	}
	return resp.StatusCode >= 500
}
