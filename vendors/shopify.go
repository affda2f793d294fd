package vendors

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/polite/polite"
)

// Shopify returns a policy for Shopify's Admin APIs. REST and GraphQL have separate buckets. GraphQL's is read
// from each answer's body, in the unit "points", and a query that is throttled in a 200 is repeated once there is room.
func Shopify() polite.Policy { return polite.Policy{Inspect: inspectShopify, Key: shopifyAPI} }

// shopifyAPI sets GraphQL apart, so that a wait for its points holds up no REST call.
func shopifyAPI(req *http.Request) string {
	if isShopifyGraphQL(req.URL.Path) {
		return "graphql"
	}
	return ""
}

func isShopifyGraphQL(path string) bool { return strings.HasSuffix(path, "/graphql.json") }

type shopifyBody struct {
	Data       json.RawMessage
	Errors     []struct{ Extensions struct{ Code string } }
	Extensions struct {
		Cost struct {
			RequestedQueryCost float64
			ActualQueryCost    *float64
			ThrottleStatus     struct{ MaximumAvailable, CurrentlyAvailable, RestoreRate float64 }
		}
	}
}

func inspectShopify(resp *http.Response, s *polite.Signal) {
	if !isShopifyGraphQL(pathOf(resp)) {
		for i := range s.Quotas {
			s.Quotas[i].Bucket = "rest"
		}
		return
	}
	body := decode[shopifyBody](textOf(resp))
	for _, e := range body.Errors {
		switch {
		case !noData(body.Data):
		case e.Extensions.Code == "THROTTLED":
			s.Throttled, s.Unapplied = true, true
		case e.Extensions.Code == "MAX_COST_EXCEEDED":
			s.Final = true
		}
	}
	cost := body.Extensions.Cost
	if cost.ActualQueryCost != nil {
		s.Cost = polite.Cost{"points": int64(*cost.ActualQueryCost)}
	}
	if bucket := cost.ThrottleStatus; bucket.RestoreRate > 0 {
		s.Quotas = append(s.Quotas, polite.Quota{
			Bucket: "graphql", Unit: "points", Limit: int64(bucket.MaximumAvailable), Remaining: int64(bucket.CurrentlyAvailable),
			Reset: seconds((bucket.MaximumAvailable - bucket.CurrentlyAvailable) / bucket.RestoreRate), Refills: true,
		})
		// A query needs room for all that it might cost. After a good answer, that spares the next one like it a refusal.
		s.Wait = max(s.Wait, seconds((cost.RequestedQueryCost-bucket.CurrentlyAvailable)/bucket.RestoreRate))
	}
}
