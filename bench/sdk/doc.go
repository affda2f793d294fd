// Package sdk tests real SDKs through polite, against loopback servers. Its
// recipes are those of docs/sdks.md and docs/retryablehttp.md.
package sdk
