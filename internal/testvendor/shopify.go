package testvendor

import (
	"fmt"
	"math"
	"strings"

	"github.com/polite/polite/internal/testserver"
)

// Shopify has a bucket of 40 REST requests that gains 2 a second, and one of 1,000 GraphQL points that gains 50.
// A query says what it asks for, as in {"cost":100}, and is given back half of that.
func Shopify() testserver.Handler {
	counts := buckets{}
	return func(h testserver.Hit) testserver.Reply {
		app := h.Host + h.Header.Get("X-Shopify-Access-Token")
		if !strings.HasSuffix(h.Path, "/graphql.json") {
			b, reply := counts.get(app, h.At, 40, 2), JSON(200, `{}`)
			if !b.take(1) {
				reply = JSON(429, `{"errors":"Exceeded 2 calls per second for api client."}`, "Retry-After", "2.0")
			}
			reply.Header.Set("X-Shopify-Shop-Api-Call-Limit", fmt.Sprintf("%.0f/40", math.Ceil(40-b.level)))
			return reply
		}
		b, asked := counts.get(app+" graphql", h.At, 1000, 50), parse[struct{ Cost float64 }](h).Cost
		result, actual := `"errors":[{"message":"Throttled","extensions":{"code":"THROTTLED"}}]`, "null"
		if asked > b.size {
			return JSON(200, `{"errors":[{"message":"Query cost exceeds the single query max cost limit.","extensions":{"code":"MAX_COST_EXCEEDED"}}]}`)
		} else if b.take(asked) {
			b.level += asked / 2
			result, actual = `"data":{}`, fmt.Sprint(asked/2)
		}
		return JSON(200, fmt.Sprintf(`{%s,"extensions":{"cost":{"requestedQueryCost":%v,"actualQueryCost":%s,`+
			`"throttleStatus":{"maximumAvailable":1000.0,"currentlyAvailable":%d,"restoreRate":50.0}}}}`, result, asked, actual, int(b.level)))
	}
}
