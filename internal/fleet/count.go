package fleet

import (
	"time"

	"github.com/polite/polite/internal/constraint"
)

// The times that a store keeps what a sender has told it, from the sender's latest request.
const (
	LeaseLife  = 5 * time.Second  // its Held counts
	ActiveLife = time.Minute      // it is one of the Processes
	SenderLife = 10 * time.Minute // its Number and the changes that have been made are remembered
)

// A Count is a request about the count of one limit. A store keeps a [constraint.Ledger] for
// it, on a clock of its own that never goes back, and a little about each sender. In one atomic step, it
//
//  1. makes those Changes that it has not made yet, and notes Held;
//  2. if the request has Admit, admits Cost if there is room for it and for the costs that are ahead in the line;
//  3. takes the sender out of the line if it was admitted or Earliest exceeds Patience, and else puts it in.
//
// A sender keeps its place in the line until shortly after Retry. Room may be given back at any time, so Retry is
// at most half a second. The reply has Admitted, Retry, Earliest, Full, Processes and Count, or tells of an outage.
type Count struct {
	ID    string // 32 hex digits
	Terms constraint.Terms

	// Sender is a random word for one transport's side of the count. It makes one request at a time, and gives
	// each a higher Number. A lower one than the last changes nothing. The last again, if it was admitted, gets the same Stamp.
	Sender string
	Number uint64

	// Changes are sent again until a reply has come. They follow so many Earlier ones of this sender.
	Changes []Change
	Earlier uint64

	// Held is the cost of all that the sender has in flight. Without a Window, what is admitted adds to it.
	Held int64

	Cost     int64         // of the attempt to admit: from 1 to the limit's size
	Patience time.Duration // for which it would wait; negative if not at all
}

// A Change corrects a count that has a Window, and is never denied. In terms of a [constraint.Ledger],
// it is a Correct by -Take, and then an Add that is moved to After. Either cost may be zero.
type Change struct {
	Stamp int64         // from the admission
	Take  int64         // is given back there, as far as that much is counted
	Add   int64         // is counted anew,
	After time.Duration // in a window from this long after now; it may be negative, and the Margin caps it
}

// A CountReply is what a [Reply] says only of a count.
type CountReply struct {
	Stamp int64  // positive if an attempt was admitted; only the store knows its meaning
	Used  int64  // by all senders, after this request; at most constraint.MaxCost
	Born  string // changes if the store has lost the count, so that the senders put their parts back
}
