package telemetry

import (
	"encoding/binary"
	"math"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// message is a protobuf message. The field numbers below are those of
// opentelemetry-proto's trace.proto and common.proto.
type message []byte

func (m message) varint(field int, n uint64) message {
	return binary.AppendUvarint(append(m, byte(field<<3)), n)
}

func (m message) fixed64(field int, n uint64) message {
	return binary.LittleEndian.AppendUint64(append(m, byte(field<<3|1)), n)
}

func (m message) bytes(field int, content []byte) message {
	return append(binary.AppendUvarint(append(m, byte(field<<3|2)), uint64(len(content))), content...)
}

// text mends broken UTF-8, for which a collector would refuse the whole batch.
func (m message) text(field int, s string) message {
	return m.bytes(field, []byte(strings.ToValidUTF8(s, "\ufffd")))
}

func (m message) attributes(field int, all []attribute.KeyValue) message {
	for _, a := range all {
		var value message
		switch a.Value.Type() {
		case attribute.BOOL:
			value = value.varint(2, map[bool]uint64{true: 1}[a.Value.AsBool()])
		case attribute.INT64:
			value = value.varint(3, uint64(a.Value.AsInt64()))
		case attribute.FLOAT64:
			value = value.fixed64(4, math.Float64bits(a.Value.AsFloat64()))
		default:
			value = value.text(1, a.Value.String())
		}
		m = m.bytes(field, message{}.text(1, string(a.Key)).bytes(2, value))
	}
	return m
}

// encodeSpans returns an ExportTraceServiceRequest for a batch, which is never empty.
func encodeSpans(spans []sdk.ReadOnlySpan) []byte {
	scope := message{}.bytes(1, message{}.text(1, "glovebox"))
	for _, span := range spans {
		scope = scope.bytes(2, encodeSpan(span))
	}
	resource := message{}.attributes(1, spans[0].Resource().Attributes())
	return message{}.bytes(1, message{}.bytes(1, resource).bytes(2, scope))
}

func encodeSpan(span sdk.ReadOnlySpan) message {
	trace, id := span.SpanContext().TraceID(), span.SpanContext().SpanID()
	m := message{}.bytes(1, trace[:]).bytes(2, id[:])
	if parent := span.Parent().SpanID(); parent.IsValid() {
		m = m.bytes(4, parent[:])
	}
	m = m.text(5, span.Name()).varint(6, uint64(span.SpanKind())).
		fixed64(7, uint64(span.StartTime().UnixNano())).fixed64(8, uint64(span.EndTime().UnixNano())).
		attributes(9, span.Attributes())
	for _, event := range span.Events() {
		m = m.bytes(11, message{}.fixed64(1, uint64(event.Time.UnixNano())).text(2, event.Name).attributes(3, event.Attributes))
	}
	if status := span.Status(); status.Code == codes.Error {
		m = m.bytes(15, message{}.text(2, status.Description).varint(3, 2))
	}
	return m
}
