package mcp

import (
	"bytes"
	"image"
	"image/color"
	"image/jpeg"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// imageRoom is shared by a result's images. Claude Desktop refuses a result of over 1 MB
	// whole, base64 adds a third, and the text has to fit too.
	imageRoom = 600_000
	// maxPixels bounds the memory that decoding an image of the code's can take.
	maxPixels = 16 << 20
)

// shrinking has one image decoded at a time.
var shrinking sync.Mutex

// fitImages shrinks a result's images, or leaves them out, until they fit.
func fitImages(result *sdk.CallToolResult) {
	room, left, total := imageRoom, 0, 0
	for _, content := range result.Content {
		if picture, ok := content.(*sdk.ImageContent); ok {
			left, total = left+1, total+len(picture.Data)
		}
	}
	for i, content := range result.Content {
		picture, ok := content.(*sdk.ImageContent)
		if !ok || total <= imageRoom {
			continue
		}
		if len(picture.Data) > room/left {
			picture.Data, picture.MIMEType = shrink(picture.Data, room/left), "image/jpeg"
		}
		if room, left = room-len(picture.Data), left-1; picture.Data == nil {
			result.Content[i] = &sdk.TextContent{Text: "An image was too large to show; make it smaller."}
		}
	}
}

// shrink returns a JPEG of at most size bytes, or nil.
func shrink(data []byte, size int) []byte {
	if config, _, err := image.DecodeConfig(bytes.NewReader(data)); err != nil || config.Width*config.Height > maxPixels {
		return nil
	}
	shrinking.Lock()
	defer shrinking.Unlock()
	whole, _, err := image.Decode(bytes.NewReader(data))
	for factor := 1; err == nil && factor <= 32; factor *= 2 {
		var out bytes.Buffer
		if err = jpeg.Encode(&out, reduce(whole, factor), &jpeg.Options{Quality: 80}); err == nil && out.Len() <= size {
			return out.Bytes()
		}
	}
	return nil
}

// reduce averages squares of pixels, over white, since a JPEG has no transparency.
func reduce(whole image.Image, factor int) image.Image {
	bounds := whole.Bounds()
	small := image.NewRGBA(image.Rect(0, 0, bounds.Dx()/factor, bounds.Dy()/factor))
	for y := range small.Rect.Dy() {
		for x := range small.Rect.Dx() {
			var red, green, blue uint32
			for i := range factor * factor {
				r, g, b, a := whole.At(bounds.Min.X+x*factor+i%factor, bounds.Min.Y+y*factor+i/factor).RGBA()
				red, green, blue = red+r+0xffff-a, green+g+0xffff-a, blue+b+0xffff-a
			}
			scale := uint32(factor*factor) << 8
			small.SetRGBA(x, y, color.RGBA{uint8(red / scale), uint8(green / scale), uint8(blue / scale), 0xff})
		}
	}
	return small
}
