module replaystate

go 1.22

require (
	github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream v1.6.3
	github.com/hashicorp/golang-lru/v2 v2.0.7
	google.golang.org/genproto/googleapis/rpc v0.0.0-20240318140521-94a12d6c2237
	google.golang.org/grpc v1.64.0
	google.golang.org/protobuf v1.36.5
)

require (
	github.com/aws/smithy-go v1.20.3 // indirect
	golang.org/x/net v0.27.0 // indirect
	golang.org/x/sys v0.22.0 // indirect
	golang.org/x/text v0.22.0 // indirect
)
