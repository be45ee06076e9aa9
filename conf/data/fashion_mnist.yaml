_target_: mlplab.data.FashionMNIST
batch_size: 256
val_fraction: 0.1
split_seed: 0
folds: null # cross-validate, in place of val_fraction
fold: null # train only this fold, counted from 0
stratify: null # true balances the classes; null does so only for folds and groups
group_path: null # a .npy file of groups, each of which stays in one split
train_fraction: null # train on this share of the training rows; null means all
label_noise: null # give this share of the training rows a wrong label
standardize: false # zero mean and unit variance on the training rows, per channel
shift: 0 # move each training image by up to this many pixels
flip: false # mirror half of the training images
edges: false # give the network each image's edges too, as further channels
root: null # null means $MLPLAB_DATA, or else the user's cache folder
mirror: null # a URL to download from in place of torchvision's
