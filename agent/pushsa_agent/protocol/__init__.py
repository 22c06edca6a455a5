"""What processes say to each other, and when. Nothing here touches a socket or a clock."""
