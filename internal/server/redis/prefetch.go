package redis

import "github.com/tare/tare/internal/server/resp"

// lookahead is how many keys are prefetched together. Waiting for memory one key
// at a time is over a third of the cost of a pipelined GET.
const lookahead = 16

// prefetchPipeline prefetches the first argument, most likely a key, of the
// requests at the start of in. It returns the length of those it looked at.
func (s *session) prefetchPipeline(in []byte, limits resp.Limits) (seen int) {
	var keys [lookahead][]byte
	var p resp.Parser
	n := 0
	for ; n < len(keys) && seen < len(in) && in[seen] == '*'; n++ {
		args, used, _, _ := p.Parse(in[seen:], limits)
		if used == 0 {
			break
		}
		args.Next()
		keys[n], seen = args.Next(), seen+used
	}
	s.keys.Prefetch(keys[:n])
	return seen
}

func (s *session) prefetchArgs(args resp.Args) {
	var keys [lookahead][]byte
	n := min(args.Len(), len(keys))
	for i := range n {
		keys[i] = args.Next()
	}
	s.keys.Prefetch(keys[:n])
}
