// Package cookies keeps the cookies of a response that is retried, which the
// http.Client above never sees.
package cookies

import (
	"net/http"
	"slices"
	"strings"
)

// A Base is a base transport together with the client that it serves.
type Base struct {
	http.RoundTripper
	Client *http.Client
}

// Split returns the transport and the client in a Base. Any other transport has no client.
func Split(base http.RoundTripper) (http.RoundTripper, *http.Client) {
	if b, ok := base.(Base); ok {
		return b.RoundTripper, b.Client
	}
	return base, nil
}

// Carry puts the cookies that resp sets into the client's jar, and returns the
// headers for a retry of req. In those, only the cookies that resp names have changed.
func Carry(client *http.Client, req *http.Request, resp *http.Response) http.Header {
	if client == nil || client.Jar == nil || resp == nil {
		return req.Header
	}
	set := resp.Cookies()
	if len(set) == 0 {
		return req.Header
	}
	u := *req.URL
	if req.Host != "" { // as http.Client does
		u.Host = req.Host
	}
	named := func(name string) bool {
		return slices.ContainsFunc(set, func(c *http.Cookie) bool { return c.Name == name })
	}
	var outdated []string
	for _, c := range client.Jar.Cookies(&u) {
		if named(c.Name) {
			outdated = append(outdated, c.Name)
		}
	}
	client.Jar.SetCookies(&u, set)

	var pairs []string
	for pair := range strings.SplitSeq(strings.Join(req.Header["Cookie"], ";"), ";") {
		pair = strings.TrimSpace(pair)
		if name, _, _ := strings.Cut(pair, "="); pair != "" && !slices.Contains(outdated, name) {
			pairs = append(pairs, pair)
		}
	}
	for _, c := range client.Jar.Cookies(&u) {
		if named(c.Name) {
			pairs = append(pairs, (&http.Cookie{Name: c.Name, Value: c.Value, Quoted: c.Quoted}).String())
		}
	}
	header := req.Header.Clone()
	if header == nil {
		header = http.Header{}
	}
	header.Del("Cookie")
	if len(pairs) > 0 {
		header.Set("Cookie", strings.Join(pairs, "; "))
	}
	return header
}
