package politedebug_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/polite/polite"
	"github.com/polite/polite/politedebug"
)

func ExampleHandler() {
	t := polite.Must(polite.NewTransport(nil, polite.Config{}))
	mux := http.NewServeMux()
	mux.Handle("/debug/polite", politedebug.Handler(t))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/polite?format=json", nil))
	fmt.Println(w.Code, w.Header().Get("Content-Type"))
	// Output: 200 application/json
}
