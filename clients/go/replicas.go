package replaystate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

const (
	resolveEvery  = 10 * time.Second
	resolveWithin = 2 * time.Second
	shunFor       = 5 * time.Second
)

type replica struct {
	name         string
	conn         *grpc.ClientConn
	shunnedUntil atomic.Pointer[time.Time]
}

// shun makes this replica every thread's last choice for a while.
func (r *replica) shun() {
	until := time.Now().Add(shunFor)
	r.shunnedUntil.Store(&until)
	// When it is next tried it may be the only one up, so gRPC must not be waiting to reconnect.
	r.conn.ResetConnectBackoff()
}

// rank orders replicas by rendezvous hashing: one that comes or goes moves only its own threads.
func (r *replica) rank(threadID string) []byte {
	weight := sha256.Sum256([]byte(r.name + " " + threadID))
	if until := r.shunnedUntil.Load(); until != nil && time.Now().Before(*until) {
		return append([]byte{1}, weight[:]...)
	}
	return append([]byte{0}, weight[:]...)
}

// A pool holds the caller's connections, or its own to the replicas behind some addresses.
type pool struct {
	addresses []address

	mu        sync.Mutex
	replicas  []*replica
	dialed    map[endpoint]*replica
	resolveAt time.Time
	closed    bool
}

// An endpoint is one of the hosts that an address stands for.
type endpoint struct {
	address address
	host    string
}

func newPool(config Config) (p *pool, err error) {
	p = &pool{resolveAt: time.Now().Add(resolveEvery)}
	for _, conn := range config.Conns {
		p.replicas = append(p.replicas, &replica{name: conn.Target(), conn: conn})
	}
	if len(p.replicas) > 0 {
		return p, nil
	}
	if p.addresses, err = config.addresses(); err != nil {
		return nil, err
	}
	return p, p.resolve()
}

func (p *pool) ranked(threadID string) []*replica {
	p.mu.Lock()
	replicas := slices.Clone(p.replicas)
	if p.addresses != nil && !p.closed && time.Now().After(p.resolveAt) {
		p.resolveAt = time.Now().Add(resolveEvery)
		go p.resolve() // If it fails, the known replicas stay.
	}
	p.mu.Unlock()
	slices.SortFunc(replicas, func(a, b *replica) int {
		return bytes.Compare(a.rank(threadID), b.rank(threadID))
	})
	return replicas
}

func (p *pool) resolve() error {
	var endpoints []endpoint
	for _, address := range p.addresses {
		found := hosts(address.host)
		if len(found) == 0 { // The replicas outlive an outage of DNS.
			found = p.knownHosts(address)
		}
		for _, host := range found {
			endpoints = append(endpoints, endpoint{address, host})
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	wanted := map[endpoint]*replica{}
	for _, each := range endpoints {
		if wanted[each] = cmp.Or(wanted[each], p.dialed[each]); wanted[each] == nil {
			var err error
			if wanted[each], err = each.dial(); err != nil {
				return misconfigured("%w", err)
			}
		}
	}
	for each, replica := range p.dialed {
		if wanted[each] == nil {
			replica.conn.Close() // Its calls move on to another replica.
		}
	}
	p.dialed, p.replicas = wanted, nil
	for _, replica := range wanted {
		p.replicas = append(p.replicas, replica)
	}
	return nil
}

// knownHosts returns what an address stood for last, which at first is its own host.
func (p *pool) knownHosts(a address) (known []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for each := range p.dialed {
		if each.address == a {
			known = append(known, each.host)
		}
	}
	if known == nil {
		return []string{a.host}
	}
	return known
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, replica := range p.dialed {
		replica.conn.Close()
	}
}

// hosts looks a name up. One with a single address stands for itself, and is looked up for each
// connection.
func hosts(name string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), resolveWithin)
	defer cancel()
	found, _ := net.DefaultResolver.LookupHost(ctx, name)
	if len(found) == 1 || name == "localhost" {
		return []string{name}
	}
	return found
}

func (e endpoint) dial() (*replica, error) {
	transport := insecure.NewCredentials()
	if e.address.tls != nil {
		transport = credentials.NewTLS(e.address.tls)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		// HTTPS_PROXY is set for the providers. The token and restored state do not go there.
		grpc.WithNoProxy(),
		// A ping ends a connection whose peer has vanished. gRPC servers allow one in five minutes.
		grpc.WithKeepaliveParams(
			keepalive.ClientParameters{Time: 5 * time.Minute, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
	}
	if e.address.tls == nil || e.address.tls.ServerName == "" {
		authority := net.JoinHostPort(e.address.host, e.address.port)
		options = append(options, grpc.WithAuthority(authority))
	}
	name := net.JoinHostPort(e.host, e.address.port)
	conn, err := grpc.NewClient("passthrough:///"+name, options...)
	return &replica{name: name, conn: conn}, err
}
