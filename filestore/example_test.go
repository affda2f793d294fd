package filestore_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
)

// A job that cron starts again and again keeps one daily limit.
func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()
	dir := polite.Must(os.MkdirTemp("", "job"))
	defer func() { _ = os.RemoveAll(dir) }()

	job := func() {
		store, err := filestore.Open(filepath.Join(dir, "limits.db"))
		if err != nil {
			log.Fatal(err)
		}
		defer store.Close()
		client := polite.Must(polite.NewClient(polite.Config{
			Default: polite.Policy{Limits: []polite.Limit{{Max: 2, Window: 24 * time.Hour}}},
			Store:   store,
		}))

		resp, err := client.Get(api.URL)
		if refusal, ok := errors.AsType[*polite.Error](err); ok {
			fmt.Println("not sent: come back in", time.Until(refusal.RetryAt).Round(time.Hour))
			return
		}
		defer polite.Must(resp, err).Body.Close()
		fmt.Println(resp.Status)
	}
	job()
	job()
	job()
	// Output:
	// 200 OK
	// 200 OK
	// not sent: come back in 24h0m0s
}
