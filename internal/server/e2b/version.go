package e2b

// envdVersion switches the SDKs' features on, so it is the last one whose features all work.
const envdVersion = "0.6.4"
