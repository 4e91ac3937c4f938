extern "C" int touch_pages();

int main() { return touch_pages(); }
