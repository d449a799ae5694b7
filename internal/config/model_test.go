package config

import "testing"

func TestAModelKeyGoesOnlyWhereItWasMeantTo(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "another program's")
	t.Setenv("GLOVEBOX_MODEL_KEY", "")
	file := Model{URL: "https://models.example/v1", Key: "from the file"}
	for url, want := range map[string]string{"": file.Key, file.URL: file.Key, "http://127.0.0.1:1/v1": ""} {
		t.Setenv("GLOVEBOX_MODEL_URL", url)
		if m, err := file.Settled(); err != nil || m.Key != want {
			t.Errorf("with the URL %q the key is %q (%v)", url, m.Key, err)
		}
	}
}
