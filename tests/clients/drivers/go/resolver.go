package main

import (
	"context"
	"encoding/binary"
	"net"
	"sync/atomic"

	"golang.org/x/net/dns/dnsmessage"
)

var records atomic.Pointer[[]string]

// resolve answers every look-up of this process with the given IPv4 addresses.
func resolve(a arguments) (object, error) {
	if records.Swap(&a.Hosts) != nil {
		return nil, nil
	}
	net.DefaultResolver = &net.Resolver{
		PreferGo: true,
		Dial: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go serveLookup(far, *records.Load())
			return near, nil
		},
	}
	return nil, nil
}

func serveLookup(conn net.Conn, hosts []string) {
	defer conn.Close()
	query := make([]byte, 1024)
	n, _ := conn.Read(query)
	var message dnsmessage.Message
	if n < 2 || message.Unpack(query[2:n]) != nil {
		return
	}
	message.Response, message.Authoritative = true, true
	if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
		for _, host := range hosts {
			message.Answers = append(message.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: [4]byte(net.ParseIP(host).To4())},
			})
		}
	}
	reply, _ := message.Pack()
	conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}
