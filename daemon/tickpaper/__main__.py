from tickpaper.cli import main

main()
