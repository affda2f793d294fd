package batch_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"golang.org/x/net/html"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
)

// Follow the links of a site, and fetch each page once.
func ExampleRun() {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"/":      `<a href="/about">About</a> <a href="/blog/">Blog</a> <a href="https://elsewhere.example/">A friend</a>`,
			"/blog/": `<a href="hello">Hello</a> <a href="/#top">Home</a>`,
		}[r.URL.Path])
	}))
	defer site.Close()
	ctx := context.Background()
	client := polite.Must(polite.NewClient(polite.Config{Default: polite.Policy{Rate: 100}}))
	start := polite.Must(http.NewRequest(http.MethodGet, site.URL+"/", nil))

	var mu sync.Mutex // handlers run side by side
	seen := map[string]bool{"/": true}
	err := batch.Run(ctx, client, slices.Values([]*http.Request{start}), func(r *batch.Result) error {
		if r.Err != nil {
			log.Print(r.Err)
			return nil // an error would stop the whole run
		}
		links := hrefs(r.Response.Body)
		mu.Lock()
		defer mu.Unlock()
		for _, href := range links {
			link, err := r.Response.Request.URL.Parse(href)
			if err != nil || link.Host != start.URL.Host || seen[link.RequestURI()] {
				continue
			}
			seen[link.RequestURI()] = true
			r.Add(&http.Request{URL: link})
		}
		return nil
	}, batch.Options{})

	fmt.Println(slices.Sorted(maps.Keys(seen)), err)
	// Output: [/ /about /blog/ /blog/hello] <nil>
}

// hrefs returns the targets of a page's links.
func hrefs(page io.Reader) (links []string) {
	for tokens := html.NewTokenizer(page); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		for _, a := range token.Attr {
			if token.Data == "a" && a.Key == "href" {
				links = append(links, a.Val)
			}
		}
	}
	return links
}
