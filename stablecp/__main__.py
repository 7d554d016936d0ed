from stablecp._demo import main

if __name__ == "__main__":
    main()
