package reserve

import "golang.org/x/sys/windows"

// Space returns what this user could still write in a folder, and the size of its filesystem.
func Space(folder string) (free, total int64, err error) {
	name, err := windows.UTF16PtrFromString(folder)
	if err != nil {
		return 0, 0, err
	}
	var left, all uint64
	err = windows.GetDiskFreeSpaceEx(name, &left, &all, nil)
	return int64(left), int64(all), err
}
