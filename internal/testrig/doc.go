// Package testrig holds the helpers that the tests of several packages share.
// Tests import it with a dot, so that they read as stories.
//
// A [Rig] is a polite client in front of a recording server, in virtual time;
// start with [Play]. A [Wire] is a real net/http server, for what needs
// connections; start with [OverPipes] or [OverSocket].
package testrig
