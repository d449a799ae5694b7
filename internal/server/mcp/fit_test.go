package mcp

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"math/rand/v2"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestLargeFiguresLeaveAResultUnderOneMegabyte(t *testing.T) {
	noise := image.NewNRGBA(image.Rect(0, 0, 500, 500))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var figure bytes.Buffer
	if err := png.Encode(&figure, noise); err != nil || figure.Len() < 812_000 {
		t.Fatal(figure.Len(), err)
	}
	result := answer("printed")
	for range maxImages {
		result.Content = append(result.Content, asImage(figure.Bytes()))
	}
	fitImages(result)
	if sent, _ := json.Marshal(result); len(sent) > 900_000 {
		t.Errorf("the result has %d bytes", len(sent))
	}
	for _, content := range result.Content[1:] {
		if picture, ok := content.(*sdk.ImageContent); !ok || asImage(picture.Data).MIMEType != picture.MIMEType {
			t.Errorf("a figure became %T", content)
		}
	}
}
