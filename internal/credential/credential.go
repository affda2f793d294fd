// Package credential tells whose request it is, without keeping the secret.
package credential

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
)

// The usual places of a credential. The first that a request has counts.
var (
	headers = [...]string{
		"Authorization", "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Shopify-Access-Token", "Private-Token", "Job-Token",
		"Ocp-Apim-Subscription-Key", "X-Auth-Token", "X-Auth-Key", "X-Access-Token", "X-Api-Token", "X-Vault-Token", "Dd-Api-Key",
		"X-Amz-Security-Token",
	}
	parameters = [...]string{
		"access_token", "private_token", "api_key", "apikey", "api-key", "api_token", "key", "appid", "client_secret", "token",
		"X-Amz-Credential", "X-Goog-Credential",
	}
)

// Of returns a hash of the request's credential, or "" if it has none. Headers that are named in except,
// in canonical form, give "" too: whoever names them tells their values apart already.
func Of(req *http.Request, except []string) string {
	rank, secret := len(headers), ""
	for name, values := range req.Header { // SDKs also set headers under names that are not canonical
		if i := indexFold(headers[:rank], name); i >= 0 && len(values) > 0 && values[0] != "" {
			rank, secret = i, values[0]
		}
	}
	switch {
	case secret == "":
		secret = fromQuery(req.URL.RawQuery)
	case slices.Contains(except, headers[rank]):
		return ""
	}
	if secret == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(signer(secret)))
	return hex.EncodeToString(sum[:16])
}

func fromQuery(query string) (secret string) {
	rank := len(parameters)
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if i := indexFold(parameters[:rank], name); i >= 0 && value != "" {
			rank, secret = i, pair
		}
	}
	return secret
}

func indexFold(names []string, name string) int {
	return slices.IndexFunc(names, func(known string) bool { return len(known) == len(name) && strings.EqualFold(known, name) })
}

// signer returns the key that a signature of AWS or OAuth 1 names, since the rest differs on each request. Other secrets stay whole.
func signer(secret string) string {
	for _, mark := range [...]string{"Credential=", "oauth_token=", "oauth_consumer_key="} {
		if _, key, ok := strings.Cut(secret, mark); ok {
			if end := strings.IndexAny(key, "/%,"); end >= 0 {
				return key[:end]
			}
			return key
		}
	}
	return secret
}
