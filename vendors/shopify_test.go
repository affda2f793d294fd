package vendors_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testvendor"
	"github.com/polite/polite/vendors"
)

const (
	shopGraphQL = "/admin/api/2026-07/graphql.json"
	shopREST    = "/admin/api/2026-07/orders.json"
)

func shop(r *Rig) caller { return as(r, "X-Shopify-Access-Token", "app") }

func query(cost int) string { return fmt.Sprintf(`{"cost":%d}`, cost) }

func TestShopifyGraphQLKeepsWithinItsPoints(t *testing.T) {
	for _, cost := range []int{20, 200, 800} {
		Play(t, vendors.Shopify(), testvendor.Shopify(), func(r *Rig) {
			const workers, calls = 8, 500
			ideal := time.Duration(calls*cost/2-1000) * Sec / 50
			r.WantBetween("the job took", shop(r).repeat(workers, calls, shopGraphQL, query(cost)), ideal, ideal*10/9)
			wantRefusals(r, 0, workers+calls/50)
		})
	}
}

func TestShopifyRESTKeepsWithinItsBucket(t *testing.T) {
	Play(t, vendors.Shopify(), testvendor.Shopify(), func(r *Rig) {
		r.WantBetween("the job took", shop(r).repeat(8, 640, shopREST, "{}"), 300*Sec, 340*Sec)
		wantRefusals(r, 0, 640/20) // the headers give no rate, so it is learned
	})
}

func TestShopifyThrottledMutationWaitsUntilThereIsRoomAndRESTGoesOn(t *testing.T) {
	Play(t, vendors.Shopify(), testvendor.Shopify(), func(r *Rig) {
		shop(r).wantPrompt(shopREST, "", testvendor.RTT)
		shop(r).repeat(1, 3, shopGraphQL, query(400))
		wait := shop(r).meanwhile(shopGraphQL, query(900))
		shop(r).wantPrompt(shopREST, "", testvendor.RTT)
		wait()
		r.WantBetween("the mutation ended at", r.Now(), 10*Sec, 12*Sec)
		wantRefusals(r, 0, 1)
	})
}

func TestShopifyWaitAfterAGoodQueryHoldsUpNoREST(t *testing.T) {
	Play(t, vendors.Shopify(), testvendor.Shopify(), func(r *Rig) {
		shop(r).repeat(1, 1, shopGraphQL, query(900))
		shop(r).wantPrompt(shopREST, "", testvendor.RTT)
		r.WantBetween("the next query took", shop(r).repeat(1, 1, shopGraphQL, query(900)), 6*Sec, 8*Sec)
		wantRefusals(r, 0, 0)
	})
}

func TestShopifyQueryThatIsTooDearComesBackAtOnce(t *testing.T) {
	Play(t, vendors.Shopify(), testvendor.Shopify(), func(r *Rig) {
		shop(r).wantFinal(shopGraphQL, query(2000), 200, "MAX_COST_EXCEEDED")
		shop(r).wantPrompt(shopGraphQL, query(10), testvendor.RTT)
	})
}
